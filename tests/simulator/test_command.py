import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

from pgsched.sandbox import objects as k
from pgsched.simulator.recorded import read_history
from pgsched.simulator.results import Jobs
from pgsched.store.connection import connect
from support import eventually

EXAMPLE = Path(__file__).parents[2] / "examples/simulate/jobs.csv"
NODES = "--node=count=4,cpu=64,memory=512Gi,gpu=8"


def test_the_same_workload_gives_the_same_bytes(pgsched, tmp_path):
    clean = "".join(EXAMPLE.read_text().splitlines(keepends=True)[:80])
    printed = []
    for seed, text in enumerate((clean, "\ufeffWeek 3\r\n" + clean.upper().replace(",", ";").replace("\n", "\r\n"))):
        report = tmp_path / f"{seed}.html"
        options = "-", NODES, "--nodes=8", f"--report={report}"
        done = pgsched("simulate", *options, input=text, env={"PYTHONHASHSEED": str(seed)})
        printed.append((done.stdout, report.read_text()))
    assert printed[0] == printed[1] and "8 nodes" in printed[0][0]
    refused = pgsched("simulate", "-", NODES, input="submit,duration\n0,soon\n", check=False)
    assert refused.returncode == 1 and refused.stderr.startswith("error: -: row 2, duration")


def test_the_report_replaces_no_input(pgsched, tmp_path):
    (config := tmp_path / "conf").write_text("actions: allocate")
    done = pgsched("simulate", EXAMPLE, NODES, "--config", config, "--report", config, check=False)
    assert "is an input" in done.stderr and config.read_text() == "actions: allocate"


def test_history_and_a_dump_of_a_real_run_are_replayed(cluster, scheduler, pgsched, sql, tmp_path):
    cluster.create(k.node("n", cpu=2), k.pod("first", 2))
    scheduler()
    eventually(lambda: cluster.placements("first"))
    cluster.create(k.pod_group("g", 2), *k.pods("g", 2, 1, group="g"))
    eventually(
        lambda: sql("SELECT count(*) FROM audit.pods WHERE wait ->> 'need' = '2' AND node IS NULL"), equals=[(2,)]
    )
    eventually(lambda: "no declared run time" in pgsched("why", "default/g").stdout)
    (dump := tmp_path / "dump.json").write_text(pgsched("dump").stdout)
    cluster.finish("first")
    eventually(lambda: sql("SELECT count(bound_at) FROM audit.placements"), equals=[(3,)])

    def results(*options):
        return json.loads(pgsched("simulate", *options, "-o", "json").stdout)["results"]

    _, replayed, doubled = results("--since=1h", "--nodes=2")
    assert replayed["error"]["jobs"] == 2 and replayed["waits"]["unstarted"] == 0
    assert doubled["by_size"]["2-4 cores"]["mean"] < replayed["by_size"]["2-4 cores"]["mean"]
    assert results(str(dump), "--run-time=10m")[0]["waits"]["longest"] >= 600


def test_names_from_a_file_stay_text(pgsched, tmp_path):
    name, report = "<script>\x1b[2J", tmp_path / "report.html"
    text = f"submit,duration,name,user,gpu_model,{name}\n0,1,{name},{name},{name},\n"
    done = pgsched("simulate", "-", NODES, f"--report={report}", input=text)
    assert "not read: <script>\\x1b[2J" in done.stderr and "\x1b" not in done.stdout + done.stderr
    assert "&lt;script&gt;" in report.read_text() and "<script" not in report.read_text()


def test_a_real_job_is_replayed_as_one_with_its_parallelism(cluster, controllers, scheduler, sql, database_url):
    cluster.create(k.node("n", cpu=8), k.job(k.pod("waves", 1), 2, completions=3))
    scheduler()
    eventually(lambda: sql("SELECT count(bound_at) FROM audit.placements"), equals=[(2,)])
    first = min(cluster.placements("waves"))
    cluster.finish(first)
    eventually(lambda: sql("SELECT count(bound_at) FROM audit.placements"), equals=[(3,)])
    now = datetime.now(UTC)
    with connect(database_url) as connection:
        workload = read_history(connection, now - timedelta(hours=1), now, 60)
    submissions = workload.submissions
    assert [submissions[each.follows[0]].pod.name for each in submissions if each.follows] == [first]
    assert [len(job.members) for job in Jobs(workload).all] == [3]
