import re
import subprocess
from pathlib import Path

from tests.support.local import LocalCluster, put, schema_of
from tests.support.monitor import monitor_of
from tests.support.tools import find_program

ROOT = Path(__file__).resolve().parents[2]
RULES = ROOT / "deploy" / "prometheus" / "alerts.yml"
CASES = Path(__file__).with_name("alerts_test.yml")


def promtool(*arguments, text=None):
    done = subprocess.run(
        [find_program("promtool", "monitoring"), *arguments], input=text, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_each_alert_fires_when_it_should():
    promtool("check", "rules", RULES)
    promtool("test", "rules", CASES)
    assert set(re.findall(r"alert: (\w+)", RULES.read_text())) == set(
        re.findall(r"alertname: (\w+)", CASES.read_text())
    )


async def test_the_metrics_are_well_formed_documented_and_those_that_the_alerts_use():
    async with LocalCluster() as cluster, monitor_of(cluster.hyperspace) as monitor:
        await put(await cluster.create(schema_of(f={}), '/a "b"\\'), (b"r", b"f", b"", b"v"))
        text, names = await monitor.get("/metrics"), {sample.name for sample in await monitor.samples()}
    promtool("check", "metrics", text=text)
    assert all(name.startswith("hypercell_") for name in names)
    assert set(re.findall(r"hypercell_\w+", RULES.read_text())) <= names
    manual = (ROOT / "docs" / "monitoring.md").read_text()
    families = re.findall(r"# TYPE hypercell_(?:server_|table_)?(\w+)", text)
    assert [name for name in families if f"`{name}`" not in manual] == []
