# A tag vX.Y.Z publishes the image and the chart to this repository's registry, and the wheels with the release.
name: Release
on:
  push: {tags: ["v*"]}
permissions: {contents: read}
jobs:
  test:
    uses: ./.github/workflows/test.yaml
  publish:
    needs: test
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions: {contents: write, packages: write}
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - uses: actions/setup-python@v6
        with: {python-version: "3.12"}
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - name: Check the tag, and build the wheels
        run: |
          make install
          test "v$(.venv/bin/shunter --version)" = "$GITHUB_REF_NAME"
          .venv/bin/python -m build
          .venv/bin/python -m build --wheel --outdir dist client
          echo "IMAGE=ghcr.io/${GITHUB_REPOSITORY,,}" >>"$GITHUB_ENV"
      - name: Publish the image
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker buildx build --platform linux/amd64,linux/arm64 --tag "$IMAGE:${GITHUB_REF_NAME#v}" --push .
      - name: Publish the chart
        run: |
          helm="$(.venv/bin/python -m testbed.tools helm)"
          sed -i "s|^  repository: shunter$|  repository: $IMAGE|" charts/shunter/values.yaml
          "$helm" package charts/shunter --destination dist
          "$helm" registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          "$helm" push "dist/shunter-${GITHUB_REF_NAME#v}.tgz" "oci://$IMAGE/charts"
      - name: Publish the release
        run: |
          .venv/bin/python -m testbed.plain
          cat crds/*.yaml | sed '/^# Generated/i---' >dist/crds.yaml
          gh release create "$GITHUB_REF_NAME" --generate-notes --verify-tag dist/* deploy/plain/shunter.yaml
