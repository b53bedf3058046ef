"""A /metrics page, checked and parsed."""

import re
from collections import defaultdict
from functools import lru_cache

from prometheus_client.parser import text_string_to_metric_families


@lru_cache(maxsize=20_000)
def _series(text):
    """Prometheus's own parser is slow, and tests poll, so it sees each series only once."""
    [family] = text_string_to_metric_families(f"{text} 0\n")
    [(name, labels, *_)] = family.samples
    return name, labels


class Scrape:
    def __init__(self, text):
        self.text = text
        self.types = {}
        self.samples = defaultdict(list)
        seen = set()
        *lines, rest = text.split("\n")
        assert rest == "", "the page ends with a newline"
        for line in lines:
            if line.startswith("# TYPE "):
                name, kind = line.split()[2:]
                assert name not in self.types, f"{name} is declared twice"
                self.types[name] = kind
            elif not line.startswith("# HELP "):
                series, _, number = line.rpartition(" ")
                name, labels = _series(series)
                key = (name, frozenset(labels.items()))
                assert key not in seen, f"served twice: {series}"
                seen.add(key)
                value = int(number) if re.fullmatch(r"-?\d+", number) else float(number)
                self.samples[name].append((labels, value))

    def __contains__(self, name):
        return bool(self.samples.get(name))

    def select(self, name, **want):
        want = {label: str(value) for label, value in want.items()}
        return [s for s in self.samples.get(name, ()) if want.items() <= s[0].items()]

    def value(self, name, **want):
        """Of the one series that matches; None if there is none."""
        found = self.select(name, **want)
        assert len(found) <= 1, found
        return found[0][1] if found else None

    def labels(self, name, **want):
        [(labels, _)] = self.select(name, **want)
        return labels

    def by_gpu(self, name, **want):
        return {int(labels["gpu"]): value for labels, value in self.select(name, **want)}

    @property
    def states(self):
        """Each GPU's state, in the order of their numbers."""
        return [labels["state"] for labels, _ in self.select("nvml_gpu_state")]

    @property
    def driver(self):
        """`up`, or the reason that it is not."""
        errors = self.select("nvml_driver_error")
        assert self.value("nvml_driver_up") == (0 if errors else 1)
        return self.labels("nvml_driver_error")["reason"] if errors else "up"

    def unavailable(self, gpu, **want):
        found = self.select("nvml_gpu_field_unavailable", gpu=gpu, **want)
        return {labels["field"]: labels["reason"] for labels, _ in found}

    @property
    def settled(self):
        """Every GPU has been read twice, so rates are there too."""
        pending = self.select("nvml_gpu_field_unavailable", reason="pending")
        return self.driver == "up" and "starting" not in self.states and not pending
