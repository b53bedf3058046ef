"""What nvidia-smi would print for the node of test_hardware.py, idle or busy.

The values are written out in nvidia-smi's own units, and owe nothing to the exporter or to the
table under test. It knows only commands that read, and lists the GPUs out of order.
"""

import os
import sys

with open(os.environ["STAND_IN_NODE"]) as node:
    NODE = node.read()


def either(idle, busy):
    return busy if "load = 1.0" in NODE else idle


def show(*blocks):
    """Those that name no GPU, or one that the node has."""
    for block in blocks:
        if all(gpu["uuid"] in NODE for gpu in (H100, GEFORCE, SPLIT) if gpu["uuid"] in block):
            print(block)


H100 = {
    "uuid": "GPU-aaaaaaaa-1111-2222-3333-444444444444",
    "index": "1",
    "count": "3",
    "name": "NVIDIA H100 80GB HBM3",
    "serial": "1650000000123",
    "driver_version": "590.48.01",
    "pci.bus_id": "00000000:1B:00.0",
    "pci.device_id": "0x233010DE",
    "compute_cap": "9.0",
    "compute_mode": "Exclusive_Process",
    "persistence_mode": "Enabled",
    "mig.mode.current": "Disabled",
    "gpu_recovery_action": "None",
    "fan.speed": "[N/A]",
    "pstate": "P0",
    "clocks_event_reasons.active": either("0x0000000000000001", "0x0000000000000000"),
    "clocks_event_reasons_counters.sw_power_cap": "6718968 us",
    "memory.total": "81559 MiB",
    "memory.reserved": "479 MiB",
    "memory.used": either("0 MiB", "19818 MiB"),
    "memory.free": either("81081 MiB", "61263 MiB"),
    "utilization.gpu": either("0 %", "100 %"),
    "ecc.errors.corrected.volatile.total": "3",
    "ecc.errors.corrected.aggregate.total": "17",
    "ecc.errors.uncorrected.volatile.total": "0",
    "temperature.gpu": either("41", "59"),
    "temperature.memory": either("48", "54"),
    "temperature.gpu.tlimit": either("46", "26"),
    "power.draw": either("69.85 W", "631.95 W"),
    "power.min_limit": "200.00 W",
    "clocks.current.sm": either("345 MHz", "1980 MHz"),
    "clocks.max.memory": "2619 MHz",
    "clocks.applications.memory": "[Requested functionality has been deprecated]",
    "fabric.state": "Completed",
    "fabric.status": "Success",
}
GEFORCE = {
    "uuid": "GPU-bbbbbbbb-1111-2222-3333-444444444444",
    "index": "0",
    "name": "NVIDIA GeForce RTX 4080 SUPER",
    "driver_version": "590.48.01",
    "pci.bus_id": "00000000:1A:00.0",
    "compute_cap": "8.9",
    "persistence_mode": "Disabled",
    "fan.speed": "38 %",
    "pstate": either("P8", "P2"),
    "memory.total": "16376 MiB",
    "memory.used": either("596 MiB", "1474 MiB"),
    "utilization.gpu": either("0 %", "7 %"),
    "temperature.gpu": either("43", "46"),
    "temperature.memory": "N/A",
    "power.draw": either("26.20 W", "84.24 W"),
}
SPLIT = {
    "uuid": "GPU-cccccccc-1111-2222-3333-444444444444",
    "index": "2",
    "name": "NVIDIA H100 80GB HBM3",
    "driver_version": "590.48.01",
    "pci.bus_id": "00000000:1C:00.0",
    "compute_cap": "9.0",
    "mig.mode.current": "Enabled",
}

QUERY = f"""
==============NVSMI LOG==============

Timestamp                         : Mon Jan  5 10:20:30 2026
CUDA Version                      : 13.1

Attached GPUs                     : 3
GPU 00000000:1A:00.0
    Product Brand                 : GeForce
    GPU UUID                      : {GEFORCE["uuid"]}
    Remapped Rows                 : N/A
    Temperature
        GPU Slowdown Temp         : 96 C

GPU 00000000:1C:00.0
    MIG Device
        GPU Instance ID           : 9
        Shared FB Memory Usage
            Total                 : 9984 MiB
    MIG Device
        GPU Instance ID           : 3
        Shared FB Memory Usage
            Total                 : 20096 MiB
    GPU UUID                      : {SPLIT["uuid"]}

GPU 00000000:1B:00.0
    GPU UUID                      : {H100["uuid"]}
    GPU Virtualization Mode
        Virtualization Mode       : Pass-Through
    PCI
        Replays Since Reset       : 9
        Rx Throughput             : {either(329, 860416)} KB/s
    BAR1 Memory Usage
        Total                     : 131072 MiB
    Remapped Rows
        Bank Remap Availability Histogram
            Max                   : 2560 bank(s)
"""
MONITOR = f"""\
# gpu    pwr     gract    mmaact     pcirx
# Idx      W     GPM:%     GPM:% GPM:MiB/s
    1     70         -         -         -
    0     26         0         0         0
    1     70 {either("0 0 0", "99 71 840")}
    0     26         0         0         0
"""
LINKS = f"GPU 1: {H100['name']} (UUID: {H100['uuid']})\n\t Link 2: Replay Errors: 5\n"

match sys.argv[1:]:
    case ["--help-query-gpu"]:
        print("\n".join(f'"{column}"\nWhat it means.\n' for column in H100))
    case [query, "--format=csv,noheader"] if query.startswith("--query-gpu="):
        columns = query.partition("=")[2].split(",")
        if unknown := [column for column in columns if column not in H100]:
            sys.exit(f'Field "{unknown[0]}" is not a valid field to query.')
        for gpu in (SPLIT, H100, GEFORCE):
            show(", ".join(gpu.get(column, "[N/A]") for column in columns))
    case ["--query-compute-apps=gpu_uuid,used_gpu_memory", "--format=csv,noheader"]:
        print(f"{GEFORCE['uuid']}, 25 MiB", either("", f"{H100['uuid']}, 19800 MiB"), sep="\n")
    case ["-q"]:
        show(*QUERY.split("\n\n"))
    case ["dmon", "--gpm-metrics", _, "-c", _]:
        print(MONITOR)
    case ["nvlink", "-e"]:
        show(LINKS)
    case other:
        sys.exit(f"Invalid combination of input arguments: {other}")
