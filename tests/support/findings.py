"""Reading `shunter doctor`'s findings."""

from shunter.cli.inspection.doctor.files import check_files
from tests.support.cli import save


async def findings(tmp_path, backend, calls=True):
    checks = await check_files([str(save(tmp_path / "fleet.yaml", backend))], None, calls=calls)
    assert all(check.remedy for check in checks if check.outcome != "ok")
    return {check.check: check for check in checks}


def outcomes(found):
    return {name: check.outcome for name, check in found.items()}
