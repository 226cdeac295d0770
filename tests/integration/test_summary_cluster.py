"""`summarize --scheduler`, on a Dask cluster in this process."""

from distributed import LocalCluster

from tests.helpers.support import make_eda, write_csv


def test_cluster_gives_the_same_table(cli, tmp_path):
    write_csv(tmp_path / "ann.csv", make_eda(4, 130))
    (manifest := tmp_path / "manifest.csv").write_text("file\nann.csv\ngone.csv\n")
    options = {"processes": False, "protocol": "tcp://", "host": "127.0.0.1"}
    with LocalCluster(n_workers=1, dashboard_address=None, **options) as cluster:
        status, actual, _ = cli("summarize", manifest, "--scheduler", cluster.scheduler_address)
    assert status == 0 and actual == cli("summarize", manifest)[1] and actual.count("\n") == 3
