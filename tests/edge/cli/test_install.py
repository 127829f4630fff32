def test_install_on_unprovisioned_root_changes_nothing(hit2flux_edge, tmp_path):
    assert "not been provisioned" in hit2flux_edge("install", "--rollback", "--root", tmp_path, ok=False).stderr
    assert list(tmp_path.iterdir()) == []
