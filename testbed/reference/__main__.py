"""`python -m testbed.reference` rewrites those pages."""

from testbed.reference.pages import pages

if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text)
