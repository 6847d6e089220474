from project.live.models import Notice
from releases_app.helm import binary
from tests.support.files import write_files


def test_the_notice_follows_whether_helm_is_there(db, settings, tmp_path):
    settings.HELM_BINARY = str(tmp_path / "helm")
    binary.prepare()
    binary.update_notice()
    assert "Helm is missing" in Notice.objects.get().detail

    write_files(tmp_path, {"helm": "#!/bin/sh\necho v4.2.0"})
    binary.update_notice()
    assert not Notice.objects.exists()

    (tmp_path / "helm").unlink()
    binary.update_notice()
    assert "Helm is missing" in Notice.objects.get().detail
