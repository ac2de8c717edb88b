from interop.cli import main
from interop.commands import check


def test_a_bug_in_tfmirror_does_not_exit_like_a_divergence(monkeypatch, capsys):
    monkeypatch.setattr(check, "run", lambda args: 1 / 0)
    assert main(["check", "port.run"]) == 2
    assert "a bug in tfmirror" in capsys.readouterr().err
