from hypercell.cluster_dir.releases import note_printed_release, release_of


def test_a_service_has_the_release_that_it_printed_whatever_is_installed(tmp_path):
    (tmp_path / "run").mkdir()
    note_printed_release(tmp_path, "rs1", b"rs1 listens at 127.0.0.1:1\nrelease 7.8.9\n")
    assert release_of(tmp_path, "rs1") == "7.8.9"
