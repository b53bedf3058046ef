from tests.e2e.namespaces import Namespaces
from tests.harness import COMMAND


def test_in_a_pid_namespace_of_its_own_it_says_that_usage_is_unknown(start, c_library):
    env = c_library.build().env()
    with Namespaces() as machine, machine.network():
        flags = ["-a", "127.0.0.1:0", "--workloads"]
        exporter = start(*flags, env=env, command=machine.command(*COMMAND))
        exporter.await_line("usage is unknown", "hostPID")
        page = exporter.settled()
        assert page.value("nvml_exporter_source_up", source="processes") == 0
        assert page.states == ["ok", "ok"]
