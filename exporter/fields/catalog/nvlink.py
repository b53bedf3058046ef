"""NVLink traffic and errors: for the whole GPU, for a link named in the field, and per link."""

from collections.abc import Iterator

from exporter.fields import bounds, units
from exporter.fields.field import Convert, Field, Gpus, MetricType, as_is, on
from exporter.model.sources import ALL_LINKS, LINK, FieldValue, Gpm, Own, PerLink, Rate, call

COUNTER = MetricType.COUNTER

NAMED_LINKS = range(18)  # DCGM has names for no more; the PER_LINK fields cover any number
_FEC_BINS = range(16)
_TRAFFIC = bounds.LINK_BYTES_A_SECOND
_PAYLOAD = _TRAFFIC.scaled(1e-6)


def _payload(prefix: str, text: str, *ways: str, alias: str = "") -> Iterator[Field]:
    def rows(spellings: str, part: str, link: int, where: str) -> Iterator[Field]:
        rate = Rate(tuple(FieldValue(f"FI_DEV_NVLINK_THROUGHPUT_DATA_{w}", link) for w in ways))
        source, what = PerLink(rate) if link == LINK else rate, f"Payload {text} on {where}"
        help_text = f"{what}: a rate, in 1000 KiB a second."
        yield Field(spellings, source, help_text, units.whole_thousandths, bounds=_PAYLOAD)
        name = f"{prefix if len(ways) == 1 else new}{part}_BYTES_PER_SECOND"
        help_text = f"{what}, in bytes a second."
        yield Field(name, source, help_text, units.kib_to_bytes, bounds=_TRAFFIC)

    old, new = f"{prefix}_BANDWIDTH", f"{prefix}_THROUGHPUT"
    yield from rows(f"{old}_TOTAL {new}_TOTAL {alias}", "", ALL_LINKS, "all NVLinks")
    yield from rows(f"{new}_PER_LINK", "_PER_LINK", LINK, "each NVLink")
    for n in NAMED_LINKS:
        yield from rows(f"{old}_L{n} {new}_L{n}", f"_L{n}", n, f"NVLink {n}")


def _profiled(way: str, text: str) -> Iterator[Field]:
    def row(spellings: str, links: str, where: str) -> Field:
        metric = Gpm(f"GPM_METRIC_NVLINK_{links}_{way}_PER_SEC")
        source = PerLink(metric) if "{link}" in links else metric
        help_text = f"Traffic {text} on {where}, in bytes a second."
        gpus = Gpus.NVLINK_PROFILED if source is metric else Gpus.NVLINK_FROM_HOPPER
        return Field(spellings, source, help_text, units.mib_to_bytes, gpus=gpus, bounds=_TRAFFIC)

    name = f"PROF_NVLINK_{way}_BYTES"
    yield row(f"{name} {name}_PER_SECOND", "TOTAL", "all NVLinks")
    yield row(f"{name}_PER_LINK", "L{link}", "each NVLink")
    yield from (row(f"PROF_NVLINK_L{n}_{way}_BYTES", f"L{n}", f"NVLink {n}") for n in NAMED_LINKS)


def _errors(error: str, in_1x: str, text: str) -> Iterator[Field]:
    name, counter = f"DEV_NVLINK_{error}_ERROR", f"NVLINK_ERROR_DL_{error}"
    spellings = f"{name}_COUNT_TOTAL {name}_TOTAL dcgm_nvlink_{in_1x}_error_count_total"
    total = FieldValue(f"FI_{name}_COUNT_TOTAL")
    yield Field(spellings, total, f"{text} on all NVLinks.", kind=COUNTER)
    each = PerLink(call("NvLinkErrorCounter", LINK, counter))
    yield Field(f"{name}_PER_LINK_TOTAL", each, f"{text} on each NVLink.", kind=COUNTER)
    for n in NAMED_LINKS:
        spellings = f"{name}_COUNT_L{n} {name}_L{n}_TOTAL"
        one = call("NvLinkErrorCounter", n, counter)
        yield Field(spellings, one, f"{text} on NVLink {n}.", kind=COUNTER)


def _count(old: str, new: str, value: str, text: str) -> Field:
    spellings = f"DEV_NVLINK_COUNT_{old} DEV_NVLINK_{new}_TOTAL"
    source = FieldValue(f"FI_DEV_NVLINK_COUNT_{value}", ALL_LINKS)
    return Field(spellings, source, f"{text}, on all NVLinks.", kind=COUNTER)


def _bit_errors(stage: str, text: str) -> Iterator[Field]:
    old, new = f"DEV_NVLINK_COUNT_{stage}_BER", f"DEV_NVLINK_{stage}_BER"
    source = FieldValue(f"FI_{old}", ALL_LINKS)
    yield Field(
        f"{old}_FLOAT {new}_RATIO", source, f"{text}.", units.bit_error_ratio, bounds=bounds.RATIO
    )
    yield Field(f"{old} {new}_RAW", source, f"{text}, as mantissa * 256 + negated exponent.")


def _port(
    names: str, counter: str, text: str, kind: MetricType = COUNTER, convert: Convert = as_is
) -> Field:
    spellings = " ".join(f"DEV_NVLINK_{name}" for name in names.split())
    source = PerLink(call("PortCounter", LINK, f"PRM_COUNTER_ID_{counter}"))
    return Field(spellings, source, f"{text}, for each NVLink.", convert, kind=kind)


# fmt: off
FIELDS = (
    Field("DEV_P2P_NVLINK_STATUS DEV_NVLINK_P2P_STATUS", Own.PEERS,
          "The GPUs that this one reaches over NVLink, as a bit mask.", units.peer_mask),
    *on(
        Gpus.NVLINK,
        Field("DEV_NVLINK_GET_STATE DEV_NVLINK_LINK_STATUS",
              PerLink(FieldValue("FI_DEV_NVLINK_GET_STATE", LINK)),
              "State of each NVLink that is up: 1 active, 2 asleep, 3 active without traffic."),
        *_payload("DEV_NVLINK", "in both directions", "RX", "TX",
                  alias="dcgm_nvlink_bandwidth_total"),
        *_payload("DEV_NVLINK_TX", "sent", "TX"),
        *_payload("DEV_NVLINK_RX", "received", "RX"),
    ),
    *_profiled("TX", "sent"),
    *_profiled("RX", "received"),

    *on(
        Gpus.NVLINK_TO_HOPPER,
        *_errors("CRC_FLIT", "flit_crc", "Checksum errors in flow control"),
        *_errors("CRC_DATA", "data_crc", "Checksum errors in data"),
        *_errors("REPLAY", "replay", "Transmissions repeated"),
        *_errors("RECOVERY", "recovery", "Recoveries from errors"),
        Field("DEV_NVLINK_ECC_DATA_ERROR_COUNT_TOTAL DEV_NVLINK_ECC_ERROR_TOTAL",
              FieldValue("FI_DEV_NVLINK_ECC_DATA_ERROR_COUNT_TOTAL"),
              "ECC errors in data on all NVLinks.", kind=COUNTER),
        *(
            Field(f"DEV_NVLINK_ERROR_DL_{error} DEV_NVLINK_{new}_TOTAL",
                  FieldValue(f"FI_DEV_NVLINK_ERROR_DL_{error}"),
                  f"{text} on NVLink 0 only.", kind=COUNTER)
            for error, new, text in (
                ("CRC", "CRC_ERROR", "Checksum errors"),
                ("REPLAY", "REPLAY", "Transmissions repeated"),
                ("RECOVERY", "RECOVERY", "Recoveries from errors"),
            )
        ),
    ),

    *on(
        Gpus.NVLINK_FROM_BLACKWELL,
        _count("TX_PACKETS", "TX_PACKET", "XMIT_PACKETS", "Packets sent"),
        _count("RX_PACKETS", "RX_PACKET", "RCV_PACKETS", "Packets received"),
        _count("TX_BYTES", "TX_BYTES", "XMIT_BYTES", "Bytes sent"),
        _count("RX_BYTES", "RX_BYTES", "RCV_BYTES", "Bytes received"),
        _count("TX_DISCARDS", "TX_DISCARD", "XMIT_DISCARDS", "Packets discarded before sending"),
        _count("RX_MALFORMED_PACKET_ERRORS", "RX_PACKET_MALFORMED", "MALFORMED_PACKET_ERRORS",
               "Malformed packets received"),
        _count("RX_BUFFER_OVERRUN_ERRORS", "RX_PACKET_DROPPED", "BUFFER_OVERRUN_ERRORS",
               "Packets dropped for lack of buffer"),
        _count("RX_ERRORS", "RX_ERROR", "RCV_ERRORS", "Packets received with an error"),
        _count("RX_REMOTE_ERRORS", "RX_REMOTE_ERROR", "RCV_REMOTE_ERRORS",
               "Packets that arrived marked as bad"),
        _count("RX_GENERAL_ERRORS", "RX_GENERAL_ERROR", "RCV_GENERAL_ERRORS",
               "Packets received with a wrong header"),
        _count("RX_SYMBOL_ERRORS", "RX_SYMBOL_ERROR", "SYMBOL_ERRORS", "Symbols received wrongly"),
        _count("EFFECTIVE_ERRORS", "EFFECTIVE_ERROR", "EFFECTIVE_ERRORS",
               "Errors left after error correction"),
        _count("LOCAL_LINK_INTEGRITY_ERRORS", "INTEGRITY_ERROR", "LOCAL_LINK_INTEGRITY_ERRORS",
               "Times that local errors passed their threshold"),
        _count("LINK_RECOVERY_EVENTS", "RECOVERY_EVENT", "LINK_RECOVERY_EVENTS",
               "Recoveries begun"),
        _count("LINK_RECOVERY_SUCCESSFUL_EVENTS", "RECOVERY_SUCCESSFUL",
               "LINK_RECOVERY_SUCCESSFUL_EVENTS", "Recoveries that succeeded"),
        _count("LINK_RECOVERY_FAILED_EVENTS", "RECOVERY_FAILED", "LINK_RECOVERY_FAILED_EVENTS",
               "Recoveries that failed"),
        *(
            _count(f"FEC_HISTORY_{n}", f"FEC_HISTORY_{n}", f"FEC_HISTORY_{n}",
                   f"Blocks in which {n} symbols were corrected")
            for n in _FEC_BINS
        ),
        *_bit_errors("SYMBOL", "NVLink bit error ratio of symbols"),
        *_bit_errors("EFFECTIVE", "NVLink bit error ratio after error correction"),

        _port("PPRM_OPER_RECOVERY", "PPRM_OPER_RECOVERY", "The recovery mode in use",
              MetricType.GAUGE),
        _port("PPCNT_RECOVERY_TIME_SINCE_LAST PPCNT_RECOVERY_SINCE_LAST_SECONDS",
              "PPCNT_RECOVERY_CTRS_TIME_SINCE_LAST_RECOVERY",
              "Seconds since the last recovery", MetricType.GAUGE),
        _port("PPCNT_RECOVERY_TIME_BETWEEN_LAST_TWO",
              "PPCNT_RECOVERY_CTRS_TIME_BETWEEN_LAST_TWO_RECOVERIES",
              "Milliseconds between the last two recoveries", MetricType.GAUGE),
        _port("PPCNT_RECOVERY_LAST_GAP_SECONDS",
              "PPCNT_RECOVERY_CTRS_TIME_BETWEEN_LAST_TWO_RECOVERIES",
              "Seconds between the last two recoveries", MetricType.GAUGE, units.thousandths),
        _port("PPCNT_RECOVERY_TOTAL_SUCCESSFUL_EVENTS PPCNT_RECOVERY_SUCCESSFUL_TOTAL",
              "PPCNT_RECOVERY_CTRS_TOTAL_SUCCESSFUL_RECOVERY_EVENTS", "Recoveries that succeeded"),
        _port("PPCNT_PHYSICAL_SUCCESSFUL_RECOVERY_EVENTS PPCNT_PHYSICAL_RECOVERY_SUCCESSFUL_TOTAL",
              "PPCNT_PHYSICAL_LAYER_CTRS_SUCCESSFUL_RECOVERY_EVENTS",
              "Recoveries of the physical layer that succeeded"),
        _port("PPCNT_PHYSICAL_LINK_DOWN_COUNTER PPCNT_PHYSICAL_LINK_DOWN_TOTAL",
              "PPCNT_PHYSICAL_LAYER_CTRS_LINK_DOWN_EVENTS", "Times that the link went down"),
        _port("PPCNT_IBPC_PORT_XMIT_WAIT PPCNT_IBPC_TX_WAIT_TOTAL",
              "PPCNT_PORTCOUNTERS_PORT_XMIT_WAIT", "Ticks spent waiting to send"),
        *(
            _port(f"PPCNT_PLR_{old} PPCNT_PLR_{new}_TOTAL", f"PPCNT_PLR_{old}", text)
            for old, new, text in (
                ("RCV_CODES", "RX_CODE", "Code words received"),
                ("RCV_CODE_ERR", "RX_CODE_ERROR", "Code words received with an error"),
                ("RCV_UNCORRECTABLE_CODE", "RX_CODE_UNCORRECTABLE", "Code words beyond correction"),
                ("XMIT_CODES", "TX_CODE", "Code words sent"),
                ("XMIT_RETRY_CODES", "TX_RETRY_CODE", "Code words sent again"),
                ("XMIT_RETRY_EVENTS", "TX_RETRY_EVENT", "Retransmissions begun"),
                ("SYNC_EVENTS", "SYNC_EVENT", "Times that retransmission had to resynchronise"),
            )
        ),
    ),
)
# fmt: on
