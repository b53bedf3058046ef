from tests.harness import fetch, wait_for
from tests.scrape import Scrape

ENERGY = "DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION"


def test_prometheus_takes_every_sample_of_a_node_with_a_gpu_in_err(start, prometheus):
    exporter = start("--simulate", "a10g-err")
    page = exporter.until(lambda page: page.settled and "nvml_exporter_processes" in page)
    server = prometheus(exporter)
    wait_for(lambda: server.query("count_over_time(up[1m]) >= 3"))

    served = sum(map(len, page.samples.values()))
    assert server.query("min_over_time(up[1m])")[0][1] == 1
    assert server.query("scrape_samples_scraped")[0][1] == served
    assert len(server.query('{__name__=~"DCGM_.*|nvml_.*"}')) == served
    own = Scrape(fetch(f"{server.url}/metrics").body.decode())
    for dropped in ("duplicate_timestamp", "out_of_order", "out_of_bounds"):
        assert own.value(f"prometheus_target_scrapes_sample_{dropped}_total") == 0

    assert [entry["type"] for entry in server.api("metadata", metric=ENERGY)[ENERGY]] == ["counter"]
    watts = [value for _, value in server.query(f"irate({ENERGY}[1m]) / 1000")]
    assert len(watts) == 7
    assert all(value > 0 for value in watts)
    [(sick, _)] = server.query('nvml_gpu_state{state!="ok"}')
    assert (sick["gpu"], sick["state"]) == ("0", "degraded")
    assert len(server.query("DCGM_FI_DEV_FB_FREE")) == 8
