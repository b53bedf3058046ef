"""Every query of the shipped dashboards, on a real Prometheus that scrapes a small, sick fleet."""

import pytest

from exporter.simulator.mig import made_up_mig_uuid
from exporter.simulator.node import made_up_uuid
from tests.e2e.chart import CHART
from tests.e2e.grafana import queries
from tests.harness import Node, wait_for
from tests.kubelet import pod

QUERIES = [query for query in queries() if query.board != "job"]  # test_jobs.py has that one.
SLURM = {"scheduler": "slurm", "workload": "48213", "user": "batch"}
# As a ServiceMonitor labels its targets.
OWN_POD = {"namespace": "monitoring", "pod": "nvml-exporter-x", "container": "exporter"}


@pytest.fixture
def mixed(start, tmp_path, kubelet):
    """GPU 0 is shared, 1 is in two MIG instances, 2 is held idle, 3 is sick, and 4 is a T4."""
    node = Node(tmp_path / "mixed.toml", gpus=5)
    web = {"scheduler": "kubernetes", "workload": "web-0", "namespace": "search"}
    web |= {"pod": "web-0", "container": "main"}
    node.change_gpu(0, processes=[{"pid": 4100, "memory_mib": 900, "sm": 40, "owner": web}])
    mig = [{"instance": n, "slices": 1, "memory_mib": 9984, "used_mib": 100 * n} for n in (2, 9)]
    node.change_gpu(1, mig=mig)
    node.change_gpu(2, load=0.0, held_by=[SLURM])
    node.change_gpu(2, answers={"EnforcedPowerLimit": 400_000})
    node.change_gpu(1, answers={"VbiosVersion": "96.00.74.00.01"})
    node.change_gpu(4, card="t4")
    shared = made_up_uuid("00000000:1A:00.0")
    kubelet.pods = [
        pod("web-0", f"{shared}::0", namespace="search"),
        pod("web-1", f"{shared}::1", f"{shared}::2", namespace="search"),
        pod("tune", made_up_mig_uuid("00000000:1B:00.0", 0), namespace="ml"),
    ]
    kubelet.start()
    flags = ("-k", "--kubernetes-virtual-gpus", "--pod-resources-kubelet-socket", kubelet.path)
    exporter = start("--simulate", node, "--workloads", "-d", "g+i", *flags)
    exporter.settled()
    node.suffer({"kind": "xid", "gpu": 3, "xid": 79}, {"kind": "lost", "gpu": 3})
    exporter.until(lambda page: page.states[3] == "lost" and "nvml_gpu_xid_errors_total" in page)
    return exporter


def find(board, title):
    return next(query for query in QUERIES if query[:2] == (board, title))


def latest(found, *labels):
    """The last value of each series, under the values of these labels."""
    return {
        " ".join(series["metric"].get(label, "-") for label in labels): float(
            series.get("values", [series.get("value")])[-1][1]
        )
        for series in found
    }


def scraping(exporters, honor_labels):
    def job(name, instances, **more):
        targets = [
            {"targets": [exporter.url.removeprefix("http://")], "labels": OWN_POD | {"instance": n}}
            for n, exporter in instances.items()
        ]
        settings = {"scrape_interval": "1s", "honor_labels": honor_labels}
        return {"job_name": name, "static_configs": targets} | settings | more

    # The same GPUs once more, as from a dcgm-exporter that has not been removed yet.
    only_dcgm = [{"source_labels": ["__name__"], "regex": "DCGM_.*", "action": "keep"}]
    twin = job("dcgm", {"twin": exporters["mixed"]}, metric_relabel_configs=only_dcgm)
    # A released node serves the same series as an unwatched one, but for that word.
    renames = [
        {"source_labels": [name], "regex": "released", "target_label": name}
        | {"replacement": "unwatched"}
        for name in ("state", "reason")
    ]
    return [job("gpu", exporters, metric_relabel_configs=renames), twin]


@pytest.mark.parametrize("honor_labels", [True, False])
def test_every_query_has_data_and_counts_each_gpu_once(
    start, node, mixed, prometheus, tmp_path, honor_labels
):
    node.suffer({"kind": "driver_not_loaded"})
    exporters = {
        "mixed": mixed,
        "no-driver": start("--simulate", node, "-n"),
        "gone": start("--simulate", "t4", "--hostname-label", "hostname", env={"NODE_NAME": "c"}),
        "starved": start("--simulate", "t4", "-n", "--release-file", tmp_path / "release"),
    }
    exporters["starved"].settled()
    (tmp_path / "release").touch()
    exporters["starved"].in_states("released", "released")
    server = prometheus(scrape_configs=scraping(exporters, honor_labels))
    wait_for(lambda: len(server.query("count_over_time(nvml_driver_up[1m]) >= 3")) == 4)
    exporters["gone"].stop()
    wait_for(lambda: server.query('up{instance="gone"} == 0'))

    def ask(query, **chosen):
        return query.ask(server, 300, 60, instance="mixed", **chosen)

    def shown(board, title, *labels, **chosen):
        """The latest value of each series that the panel's first query gives."""
        return latest(ask(find(board, title), **chosen), *labels)

    def lacking():
        found = {query: ask(query) for query in QUERIES}
        return [
            query[:3]
            for query, series in found.items()
            if not series or set(query.labels).difference(*(each["metric"] for each in series))
        ]

    wait_for(lambda: not lacking(), lacking)

    def choices(board, name):
        return find(board, name).choices(ask(find(board, name)))

    assert choices("node", "$instance") == {
        ("mixed", "node-a at mixed"),
        ("no-driver", "no-driver at no-driver"),
        ("gone", "c at gone"),
        ("starved", "starved at starved"),
    }
    assert choices("node", "$gpu") == {(gpu,) for gpu in "01234"}
    assert choices("workloads", "$namespace") == {("ml",), ("search",)}

    assert shown("fleet", "What to do", "node", "gpu").keys() == {"node-a 3"}
    assert shown("fleet", "Nodes that cannot be read", "node", "reason").keys() == {
        "no-driver driver_not_loaded",
        "c exporter down",
        "starved unwatched",
    }
    assert shown("fleet", "GPUs that are unwatched", "node").keys() == {"starved"}
    assert "unwatched" not in shown("fleet", "GPUs that are down", "state")
    assert shown("fleet", "GPUs that are slowed", "gpu", "cause").keys() == {"2 power_limit"}
    assert shown("fleet", "Odd ones out", "gpu", "setting", "has").keys() == {
        "1 VBIOS 96.00.74.00.01",
        "2 power limit (W) 400",
        "4 driver 590.48.01",  # The T4s of the other nodes have another.
    }
    assert shown("fleet", "GPUs unwatched") == {"": 2}
    for title in ("GPUs needing action", "Drivers down", "Exporters down"):
        assert shown("fleet", title) == {"": 1}
    assert sum(shown("fleet", "Models and drivers", "modelName").values()) == 4

    page = mixed.scrape()

    def once_each(name):
        """A GPU's first series is its own; its sharers' and its instances' follow."""
        assert len(page.select(name)) > 4
        return {"": pytest.approx(sum(page.select(name, gpu=gpu)[0][1] for gpu in "0124"))}

    wait_for(lambda: shown("fleet", "Memory") == once_each("DCGM_FI_DEV_FB_USED"))
    wait_for(lambda: shown("fleet", "Power") == once_each("DCGM_FI_DEV_POWER_USAGE"))
    assert shown("node", "Memory used", "name").keys() == {"0", "1", "1 MIG 2", "1 MIG 9", "2", "4"}

    def holders(**chosen):
        return shown("workloads", "Who holds what", "owner", "workload", "gpu", **chosen).keys()

    assert holders() == {"search web-0 0", "search web-1 0", "ml tune 1", "batch 48213 2"}
    assert holders(namespace="(ml|monitoring)") == {"ml tune 1"}
    assert shown("workloads", "Idle GPU-hours by owner", "owner").keys() >= {"batch"}
    assert shown("workloads", "GPU-hours by owner", "owner").keys() == {"search", "ml", "batch"}


def test_an_engine_fills_the_profiling_panels_of_an_a100(start, prometheus):
    exporter = start("--simulate", "a100-engine")
    server = prometheus(exporter)
    instance = exporter.url.removeprefix("http://")
    panels = [query for query in QUERIES if query.board == "node" and "_PROF_" in query.expression]
    assert len(panels) == 5

    def lines(panel):
        found = panel._replace(points=0).ask(server, 300, 60, instance=instance)
        return latest(found, *panel.labels)

    for panel in panels:
        wait_for(lambda panel=panel: lines(panel).get("0", 0) > 0, lambda panel=panel: panel.title)
    activity = lines(find("node", "Engine activity"))
    assert activity["3 MIG 2"] > activity["2"] == 0


def test_a_node_looks_the_same_under_each_compat_and_a_mixed_fleet_adds_up(
    start, prometheus, tmp_path
):
    node = Node(tmp_path / "node.toml", gpus=2)
    counts = {"FI_DEV_REMAPPED_COR": 3, "FI_DEV_REMAPPED_UNC": 2, "PcieReplayCounter": 7}
    node.change_gpu(0, answers=counts)
    # GPU instance 2 has two compute instances, which share its memory.
    mig = [{"instance": n, "slices": 1, "memory_mib": 9984, "used_mib": 100 * n} for n in (2, 2, 9)]
    node.change_gpu(1, mig=mig)
    exporters = {
        compat: start("--simulate", node, "--compat", compat, env={"NODE_NAME": f"on-{compat}"})
        for compat in ("4.8", "4.9", "both")
    }
    page = exporters["4.8"].until(lambda page: "DCGM_FI_PROF_DRAM_ACTIVE" in page)
    assert "DCGM_FI_DEV_FB_USED" not in exporters["4.9"].settled()
    targets = [
        {"targets": [exporter.url.removeprefix("http://")], "labels": {"instance": compat}}
        for compat, exporter in exporters.items()
    ]
    server = prometheus(
        scrape_configs=[{"job_name": "gpu", "scrape_interval": "1s", "static_configs": targets}],
        rule_files=[str(CHART / "files/rules.yml")],
        **{"global": {"evaluation_interval": "1s"}},
    )
    wait_for(lambda: len(server.query('group by (instance) ({__name__=~".*PROF_DRAM.*"})')) == 3)

    def shown(query, *labels, **chosen):
        return latest(query._replace(points=0).ask(server, 300, 60, **chosen), *labels)

    graphs = [query for query in QUERIES if query.board == "node" and "DCGM_" in query.expression]
    assert len(graphs) == 15
    for graph in graphs:
        old, new, both = (shown(graph, *graph.labels, instance=compat) for compat in exporters)
        assert old["0"] > 0, graph.title
        # 4.8 has no PCIe traffic for a GPU in MIG mode.
        assert {line: new[line] for line in old} == pytest.approx(old, rel=1e-3), graph.title
        assert both == pytest.approx(new, rel=1e-3), graph.title

    def of_each_gpu(field):
        return [page.select(f"DCGM_FI_DEV_{field}", gpu=gpu)[0][1] for gpu in "01"]

    watts, heat = 3 * sum(of_each_gpu("POWER_USAGE")), max(of_each_gpu("GPU_TEMP"))
    mebibytes = 3 * (page.value("DCGM_FI_DEV_FB_USED", gpu="0") + 200 + 900)
    totals = {"Power": watts, "Memory": mebibytes, "Temperature": heat, "GPUs": 6}
    totals["Utilisation"] = page.value("DCGM_FI_DEV_GPU_UTIL", gpu="0")
    for title, total in totals.items():
        assert shown(find("fleet", title)) == {"": pytest.approx(total, rel=1e-4)}, title
    driver = page.select("DCGM_FI_DEV_GPU_TEMP")[0][0]["DCGM_FI_DRIVER_VERSION"]
    assert shown(find("fleet", "Models and drivers"), "DCGM_FI_DRIVER_VERSION") == {driver: 6}
    hottest = shown(find("fleet", "Hottest GPUs"), "node", "gpu")
    assert hottest.keys() == {f"on-{compat} {gpu}" for compat in exporters for gpu in "01"}

    def recorded():
        names = ("power_watts:sum", "memory_used_bytes:sum")
        return [value for name in names for _, value in server.query(f"fleet:nvml_{name}")]

    wait_for(lambda: recorded() == pytest.approx([watts, mebibytes * 2**20], rel=1e-4), recorded)
    wait_for(lambda: not server.api("alerts")["alerts"], lambda: server.api("alerts"))
