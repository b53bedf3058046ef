"""The driver's messages in the kernel's log, and the reports that they make.

Each pattern is matched at the start of a message only, since a user may choose what comes later.

The driver logs that it is loaded only after it has probed the GPUs. So a failure between NVLink's
first line and that one belongs to the new driver. A GPU that is excluded, bound to another driver,
legacy, unsupported or a virtual function has not failed, and makes no report.
"""

import re
from collections import deque

from exporter.host.kernel_log import CUT_SHORT
from exporter.host.log_prefixes import LogMessage
from exporter.model.gpus import nvml_spelling
from exporter.model.kernel import DriverLoaded, FailureLine, KernelReport, SxidLine
from exporter.model.readings import XidLine

_XID = re.compile(
    r"NVRM: Xid \((?:PCI:)?(?P<address>[0-9a-fA-F:.]{1,20})"
    r"(?: GPU-I:(?P<instance>\d{1,4}))?(?: GPU-CI:\d{1,4})?\): "
    rf"(?P<code>\d{{1,4}})\b(?!{CUT_SHORT})(?P<text>.*)",
    re.ASCII | re.DOTALL,
)
_LIKE_AN_XID = re.compile(r"NVRM:(?:\s|\x1b\[[\d;]{0,12}m){0,8}Xid\b")  # It may be in colour.
# The name is the user's to choose. If the line ends within its 15 bytes, it held a newline.
_PROCESS = re.compile(r"^, pid=[^,]*, name=(?:.{0,14}$|[^,]*,)", re.DOTALL)
_ESCAPED_BYTE = re.compile(r"\\x[0-9a-f]{2}")
# A name can hold a comma too, so only what comes last is surely the driver's.
_GRAVITY = re.compile(r".*\b(Nonfatal|Fatal)\b", re.DOTALL)
_ADVICE = re.compile(r"to 0x([0-9a-fA-F]{1,8}) \([^()]*\)\s*$")
GRADED = range(144, 151)  # only their line says how grave they are
_ADVICE_CHANGED = 154

_ADDRESS = r"(?P<address>[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7])"
_SXID_START = rf"SXid \(PCI:{_ADDRESS}\): (?P<code>\d{{1,6}}), "
_SXID_GRAVITY = r"(?P<gravity>Fatal|Non-fatal)\b"
_SXID = re.compile(rf"nvidia-nvswitch\d{{1,4}}: {_SXID_START}{_SXID_GRAVITY}", re.ASCII)
# A line with no gravity, such as the "Severity" and "Data" after a headline, is not missed.
_LIKE_AN_SXID = re.compile(
    rf"nvswitch\d{{1,4}}:(?:\s|\x1b\[[\d;]{{0,12}}m){{0,8}}(?!{_SXID_START}(?!{_SXID_GRAVITY}))SXid\b"
)

# A newline within one record, as /dev/kmsg, rsyslog, the journal and other relays write it.
_NEXT_LINE = r"(?:\\x0a|#012|\s) {0,80}NVRM: "
_GPU = rf"NVRM: GPU {_ADDRESS}: "
# No other message ends its first line at the address, so that line is enough where they are split.
_GONE_AT_PROBE = (
    rf"NVRM: The NVIDIA GPU {_ADDRESS}(?:\s*$|{_NEXT_LINE}\(PCI ID: [0-9a-f:]{{9}}\) "
    rf"installed in this system has{_NEXT_LINE}fallen off the bus)"
)
_BAD_REGION = "NVRM: This PCI I/O region assigned to your NVIDIA device is invalid:"
_BAR = rf"(?:{_BAD_REGION}{_NEXT_LINE}|NVRM: )BAR"
_BAR_PLACE = rf" is \d{{1,20}}M @ 0x[0-9a-f]{{1,16}} \(PCI:{_ADDRESS}\)"

_OFF_THE_BUS = "it has fallen off the bus"
_NOT_STARTED = "the driver could not start it"
_NO_INTERRUPT = "the driver could not get an interrupt for it"
_NO_REGION = "it has no valid PCI memory region (BAR)"
_NOT_PROBED = "the driver could not take it over"

# The messages that say that a GPU has failed, and why in our words.
_FAILURES = {
    rf"{_GPU}RmInitAdapter failed!": _NOT_STARTED,
    rf"{_GPU}rm_init_adapter failed": _NOT_STARTED,
    rf"{_GPU}rm_init_private_state\(\) failed": _NOT_PROBED,
    rf"{_GPU}GPU has fallen off the bus": _OFF_THE_BUS,
    rf"{_GPU}GPU is lost, skipping ": _OFF_THE_BUS,
    rf"NVRM: GPU at {_ADDRESS} has fallen off the bus": _OFF_THE_BUS,
    _GONE_AT_PROBE: _OFF_THE_BUS,
    rf"{_GPU}GPU does not have the necessary power cables": "its power cables are not connected",
    rf"{_GPU}request_irq\(\) failed": _NO_INTERRUPT,
    rf"{_GPU}No interrupts of any type are available": _NO_INTERRUPT,
    # Some drivers complain of another BAR and then do without it, so that waits for the probe.
    rf"{_BAR}0{_BAR_PLACE}": _NO_REGION,
}

# The kernel writes this for any GPU that the driver refuses. Newer kernels put the address first.
_PROBE_FAILED = re.compile(
    rf"(?:nvidia: probe of |nvidia ){_ADDRESS}(?:: probe with driver nvidia)? "
    r"failed with error -(?!16\b)\d",  # EBUSY means that another driver has it.
    re.ASCII,
)
# What the driver may say just before, and why the probe then fails. None is no fault of the card.
_PROBE_CAUSES = {
    _GONE_AT_PROBE: _OFF_THE_BUS,
    rf"{_BAR}\d{_BAR_PLACE}": _NO_REGION,
    r"NVRM: Can't find an IRQ": _NO_INTERRUPT,
    rf"NVRM: The NVIDIA v?GPU {_ADDRESS} \(PCI ID": None,  # This driver does not support it.
    r"NVRM: The NVIDIA .{1,80} GPU installed in this system is": None,  # It needs a legacy driver.
    rf"NVRM: ignoring the legacy GPU {_ADDRESS}": None,
    rf"NVRM: (?:Ignoring|Aborting) probe for VF {_ADDRESS}": None,
    r"NVRM: request_mem_region failed": None,  # Another driver holds its registers.
    r"NVRM: failed to allocate memory": None,
}
_FAILURE_ROWS = [(re.compile(words, re.ASCII), why) for words, why in _FAILURES.items()]
_CAUSE_ROWS = [(re.compile(words, re.ASCII), why) for words, why in _PROBE_CAUSES.items()]

_LOAD_BEGINS = "nvidia-nvlink: Nvlink Core is being initialized"
_LOADED = re.compile(r"NVRM: loading NVIDIA UNIX (?:\w{1,16} )?Kernel Module\b", re.ASCII)
_MOST_REMEMBERED = 256


class ReportReader:
    """Owns what earlier messages mean for the next. Give it one log's messages, in order."""

    def __init__(self) -> None:
        self._bar_follows = False
        # Each is the address, if the message gave one, and why its probe is about to fail.
        self._causes: deque[tuple[str | None, str | None]] = deque(maxlen=_MOST_REMEMBERED)
        self._failed_in_load: deque[FailureLine] | None = None  # None unless it is loading

    def read(self, message: LogMessage) -> list[KernelReport]:
        """Return the reports that this message makes."""
        text, bar_follows, self._bar_follows = message.text, self._bar_follows, False
        if not message.from_kernel:
            # dmesg and journalctl give a message's second line spaces in place of a prefix.
            text = text.lstrip(" ")
            if not (bar_follows and text.startswith("NVRM: BAR")):
                return []
        if report := _xid(text) or _sxid(text):
            return [report]
        self._bar_follows = text.rstrip() == _BAD_REGION
        if text.startswith(_LOAD_BEGINS):
            self._causes.clear()
            self._failed_in_load = deque(maxlen=_MOST_REMEMBERED)
        elif _LOADED.match(text):
            return self._loaded()
        elif failure := self._failure(text):
            if self._failed_in_load is not None:
                self._failed_in_load.append(failure)
            return [failure]
        return []

    def _loaded(self) -> list[KernelReport]:
        """Repeat the failures of this load, since the driver announces it only after its probes."""
        failures, self._failed_in_load = self._failed_in_load or (), None
        self._causes.clear()
        return [DriverLoaded(), *dict.fromkeys(failures)]

    def _failure(self, text: str) -> FailureLine | None:
        if probe := _PROBE_FAILED.match(text):
            return _failed(probe, self._take_cause(probe["address"]))
        for pattern, cause in _CAUSE_ROWS:
            if found := pattern.match(text):
                self._causes.append((found.groupdict().get("address"), cause))
        for pattern, why in _FAILURE_ROWS:
            if found := pattern.match(text):
                return _failed(found, why)
        return None

    def _take_cause(self, address: str) -> str | None:
        """Return why this GPU's probe failed, by the latest cause that can be about it."""
        why: str | None = _NOT_PROBED
        for cause in [each for each in self._causes if each[0] in (address, None)]:
            self._causes.remove(cause)
            _, why = cause
        return why


def looks_like_xid(message: LogMessage) -> bool:
    """Return whether it may be the driver's report of an Xid or SXid, in whatever form."""
    return bool(_LIKE_AN_XID.search(message.text) or _LIKE_AN_SXID.search(message.text))


def _failed(found: re.Match[str], why: str | None) -> FailureLine | None:
    bus_id = nvml_spelling(found["address"])
    return FailureLine(bus_id, why) if bus_id and why else None


def _sxid(message: str) -> SxidLine | None:
    found = _SXID.match(message)
    if not found or not (bus_id := nvml_spelling(found["address"])):
        return None
    return SxidLine(bus_id, int(found["code"]), fatal=found["gravity"] == "Fatal")


def _xid(message: str) -> XidLine | None:
    found = _XID.match(message)
    if not found or not (bus_id := nvml_spelling(found["address"])):
        return None
    code = int(found["code"])
    text = _PROCESS.sub("", _ESCAPED_BYTE.sub("?", found["text"]), count=1)
    gravity = _GRAVITY.match(text) if code in GRADED else None
    advice = _ADVICE.search(text) if code == _ADVICE_CHANGED else None
    return XidLine(
        bus_id,
        code,
        instance=int(found["instance"]) if found["instance"] else None,
        fatal=gravity[1] == "Fatal" if gravity else None,
        advice=int(advice[1], 16) if advice else None,
    )
