/* A small libnvidia-ml.so.1, built against NVIDIA's own header, so that a wrong struct or
 * argument type shows as it would on a real node.
 *
 * FAKE_NVML_GPUS says how many GPUs it has, FAKE_NVML_MIG how many instances each is split into,
 * and FAKE_NVML_THREAD what the thread does that it starts at init, as driver 580 does: with 0 there
 * is none, with 1 (the default) it sleeps, and with 2 it never does. Built with -DWAKE_AT_MADVISE
 * and preloaded, it writes to a page of zeros just before that is handed back, and with
 * FAKE_NVML_THREAD_CRASHES it then dies.
 *
 * Files in the directory FAKE_NVML_DIR cause faults while they exist:
 * WHO.WHAT, where WHO is `load`, `init` or a GPU's index, and WHAT is `block`, `spin`, `segv`,
 * `fpe`, `code` (holding the return code) or `xid` (holding the Xid; consumed).
 * A GPU with `no_gpm` is one from before Hopper.
 * If `calls` exists there, each call is appended to it. If `lock` does, it is the driver's global
 * lock, as the simulator's `lock_file` is. -DDRIVER_470 leaves out what is newer.
 */
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <fcntl.h>
#include <nvml.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define MIB (1ULL << 20)
#define MAX_GPUS 128
#define SLOTS 7

struct nvmlDevice_st { unsigned index, instance; }; /* instances count from 1 */
struct nvmlEventSet_st { nvmlDevice_t device; };
struct nvmlGpmSample_st { long long taken; };

static struct nvmlDevice_st gpus[MAX_GPUS][1 + SLOTS];
static unsigned gpu_count, instance_count;
static volatile char zeroed[12 * MIB]; /* the real library writes as much at init */
static volatile char cleared[1 << 14] = {[0 ...(1 << 14) - 1] = 1}; /* zeros, but not in the file */

/* Lone bytes among the zeros, at both ends of a page. The temperature is their sum. */
#define PAGE_AT(n) ((volatile char *)(((size_t)zeroed + (n) * MIB) & ~(size_t)(getpagesize() - 1)))
#define LONE_BYTES (zeroed[0] + PAGE_AT(3)[0] + PAGE_AT(6)[-1] + PAGE_AT(9)[0] + zeroed[sizeof zeroed - 1])

static unsigned setting(const char *name, unsigned otherwise) {
    return getenv(name) ? atoi(getenv(name)) : otherwise;
}

static sem_t wake, woken;

static void *background(void *spins) {
    while (spins) {}
    for (;; sem_post(&woken)) {
        while (sem_wait(&wake)) {}
        PAGE_AT(9)[0] += zeroed[0], zeroed[0] = 0; /* The sum stays, unless this write is lost. */
        if (getenv("FAKE_NVML_THREAD_CRASHES")) raise(SIGSEGV);
    }
    return NULL;
}

#ifdef WAKE_AT_MADVISE
int madvise(void *start, size_t length, int advice) {
    if (gpu_count && advice == MADV_DONTNEED) sem_post(&wake), sem_wait(&woken);
    return syscall(SYS_madvise, start, length, advice);
}
#endif

static const char *path(const char *who, const char *what) {
    static char buffer[4096];
    snprintf(buffer, sizeof buffer, "%s/%s%s", getenv("FAKE_NVML_DIR"), who, what);
    return buffer;
}

static int exists(const char *who, const char *what) { return access(path(who, what), F_OK) == 0; }

static int number_in(const char *who, const char *what) {
    int number = 0;
    FILE *file = getenv("FAKE_NVML_DIR") ? fopen(path(who, what), "r") : NULL;
    if (file) {
        if (fscanf(file, "%d", &number) != 1) number = 0;
        fclose(file);
    }
    return number;
}

/* Byte 0 is the queue and byte 1 the lock. A request holds the queue while it waits for the lock,
 * so later ones cannot pass it. As in the kernel, a signal with a handler does not end the wait. */
static void lock_byte(int file, short type, off_t byte) {
    struct flock range = {.l_type = type, .l_start = byte, .l_len = 1};
    while (fcntl(file, F_SETLKW, &range) != 0) {}
}

static int take_lock(int exclusive) {
    int file = open(path("lock", ""), O_RDWR);
    if (file >= 0) {
        lock_byte(file, F_WRLCK, 0);
        lock_byte(file, exclusive ? F_WRLCK : F_RDLCK, 1);
        lock_byte(file, F_UNLCK, 0);
    }
    return file;
}

static nvmlReturn_t enter(const char *who, const char *function) {
    if (!getenv("FAKE_NVML_DIR")) return NVML_SUCCESS; /* a benchmark is not to time our own looking */
    int log = open(path("calls", ""), O_WRONLY | O_APPEND);
    if (log >= 0) {
        dprintf(log, "%d %s %s\n", getpid(), who, function);
        close(log);
    }
    int lock = strcmp(who, "load") ? take_lock(!strcmp(who, "init") || !strcmp(who, "exit")) : -1;
    while (exists(who, ".block")) usleep(20000);
    while (exists(who, ".spin")) {}
    if (lock >= 0) close(lock);
    if (exists(who, ".segv")) *(volatile int *)NULL = 0;
    if (exists(who, ".fpe")) raise(SIGFPE);
    return number_in(who, ".code");
}

static const char *name_of(nvmlDevice_t device) {
    static char name[16];
    snprintf(name, sizeof name, "%u", device->index);
    return name;
}

static long long microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * 1000000LL + now.tv_nsec / 1000;
}

#define ENTER(who) do { nvmlReturn_t code = enter(who, __func__); if (code) return code; } while (0)
#define ON_GPU(statement) { ENTER(name_of(device)); statement; return NVML_SUCCESS; }
#define UNSUPPORTED return NVML_ERROR_NOT_SUPPORTED

__attribute__((constructor)) static void on_load(void) { enter("load", "dlopen"); }

nvmlReturn_t nvmlInitWithFlags(unsigned flags) {
    ENTER("init");
    memset((char *)zeroed, 0, sizeof zeroed);
    memset((char *)cleared, 0, sizeof cleared);
    zeroed[0] = 5, PAGE_AT(3)[0] = 10, PAGE_AT(6)[-1] = 15, zeroed[sizeof zeroed - 1] = 20;
    gpu_count = setting("FAKE_NVML_GPUS", 2), instance_count = setting("FAKE_NVML_MIG", 0);
    for (unsigned index = 0; index < MAX_GPUS; index++)
        for (unsigned instance = 0; instance <= SLOTS; instance++)
            gpus[index][instance] = (struct nvmlDevice_st){index, instance};
    pthread_t thread;
    unsigned kind = setting("FAKE_NVML_THREAD", 1);
    sem_init(&wake, 0, 0), sem_init(&woken, 0, 0);
    if (kind) pthread_create(&thread, NULL, background, kind == 2 ? &wake : NULL);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlShutdown(void) { return enter("exit", __func__); }

nvmlReturn_t nvmlSystemGetDriverVersion(char *version, unsigned length) {
#ifdef DRIVER_470
    snprintf(version, length, "470.103.01");
#else
    snprintf(version, length, "580.82.07");
#endif
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *count) { *count = gpu_count; return NVML_SUCCESS; }

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *handle) {
    if (index >= gpu_count) return NVML_ERROR_INVALID_ARGUMENT;
    nvmlDevice_t device = gpus[index];
    ON_GPU(*handle = device)
}

nvmlReturn_t nvmlDeviceGetHandleByPciBusId_v2(const char *bus_id, nvmlDevice_t *handle) {
    unsigned domain, bus;
    if (sscanf(bus_id, "%x:%x:", &domain, &bus) != 2) return NVML_ERROR_INVALID_ARGUMENT;
    if (bus - 0x1A >= gpu_count) return NVML_ERROR_NOT_FOUND;
    return nvmlDeviceGetHandleByIndex_v2(bus - 0x1A, handle);
}

nvmlReturn_t nvmlDeviceGetIndex(nvmlDevice_t device, unsigned *index) ON_GPU(*index = device->index)

nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t device, nvmlPciInfo_t *pci) ON_GPU(
    snprintf(pci->busId, sizeof pci->busId, NVML_DEVICE_PCI_BUS_ID_FMT, 0, 0x1A + device->index, 0))

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *uuid, unsigned length) ON_GPU(
    snprintf(uuid, length, "%s-c0ffee00-%04u-4000-8000-%012u", device->instance ? "MIG" : "GPU",
             device->instance, device->index))

/* GPU 1's name is what a driver must not be trusted never to say. */
nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char *name, unsigned length) ON_GPU(
    snprintf(name, length, "%s", device->index == 1 ? "Odd \"GPU\"\\\n\xff" : "NVIDIA C100"))

nvmlReturn_t nvmlDeviceGetArchitecture(nvmlDevice_t device, nvmlDeviceArchitecture_t *kind) ON_GPU(
    *kind = NVML_DEVICE_ARCH_HOPPER)

nvmlReturn_t nvmlDeviceGetSerial(nvmlDevice_t device, char *serial, unsigned length) ON_GPU(
    snprintf(serial, length, "165%010u", device->index))

nvmlReturn_t nvmlDeviceGetGspFirmwareVersion(nvmlDevice_t device, char *version) ON_GPU(
    snprintf(version, NVML_GSP_FIRMWARE_VERSION_BUF_SIZE, "580.82.07"))

nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t device, nvmlTemperatureSensors_t sensor,
                                      unsigned *degrees) ON_GPU(
    *degrees = LONE_BYTES + cleared[sizeof cleared / 2] + device->index)

nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t device, unsigned *power) ON_GPU(*power = 71234)

nvmlReturn_t nvmlDeviceGetPowerManagementLimit(nvmlDevice_t device, unsigned *limit) ON_GPU(
    *limit = 400000)

nvmlReturn_t nvmlDeviceGetEnforcedPowerLimit(nvmlDevice_t device, unsigned *limit) ON_GPU(
    *limit = 400000)

nvmlReturn_t nvmlDeviceGetPcieThroughput(nvmlDevice_t device, nvmlPcieUtilCounter_t way,
                                         unsigned *rate) ON_GPU(*rate = 20480 + way)

nvmlReturn_t nvmlDeviceGetFanSpeed(nvmlDevice_t device, unsigned *speed) ON_GPU(UNSUPPORTED)

nvmlReturn_t nvmlDeviceGetPerformanceState(nvmlDevice_t device, nvmlPstates_t *state) ON_GPU(
    *state = NVML_PSTATE_2)

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned *current, unsigned *pending) ON_GPU(
    *current = *pending = instance_count ? NVML_DEVICE_MIG_ENABLE : NVML_DEVICE_MIG_DISABLE)

nvmlReturn_t nvmlDeviceGetMaxMigDeviceCount(nvmlDevice_t device, unsigned *count) ON_GPU(*count = SLOTS)

nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t device, unsigned slot,
                                                 nvmlDevice_t *handle) ON_GPU(
    if (slot >= instance_count) return NVML_ERROR_NOT_FOUND; *handle = device + 1 + slot)

nvmlReturn_t nvmlDeviceGetComputeInstanceId(nvmlDevice_t device, unsigned *id) ON_GPU(*id = 0)

nvmlReturn_t nvmlDeviceGetGpuInstanceId(nvmlDevice_t device, unsigned *id) ON_GPU(
    *id = 6 + device->instance)

nvmlReturn_t nvmlDeviceGetAttributes_v2(nvmlDevice_t device, nvmlDeviceAttributes_t *of) ON_GPU(
    of->gpuInstanceSliceCount = 1; of->memorySizeMB = 9984)

nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned *mhz) ON_GPU(
    *mhz = type == NVML_CLOCK_SM ? 1410 : type == NVML_CLOCK_MEM ? 1593 : 1)

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t *use) ON_GPU(
    use->gpu = 85; use->memory = 40)

nvmlReturn_t nvmlDeviceGetEncoderUtilization(nvmlDevice_t device, unsigned *use, unsigned *period)
    ON_GPU(*use = 3; *period = 167000)

nvmlReturn_t nvmlDeviceGetDecoderUtilization(nvmlDevice_t device, unsigned *use, unsigned *period)
    ON_GPU(*use = 4; *period = 167000)

nvmlReturn_t nvmlDeviceGetPcieReplayCounter(nvmlDevice_t device, unsigned *count) ON_GPU(*count = 9)

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *memory) ON_GPU(
    memory->total = 81920 * MIB; memory->used = 10500 * MIB; memory->free = 71420 * MIB)

nvmlReturn_t nvmlDeviceValidateInforom(nvmlDevice_t device) ON_GPU()

nvmlReturn_t nvmlDeviceGetTemperatureThreshold(nvmlDevice_t device, nvmlTemperatureThresholds_t kind,
                                               unsigned *degrees) ON_GPU(
    *degrees = kind == NVML_TEMPERATURE_THRESHOLD_SLOWDOWN ? 192 : 187) /* GPU N is at 50 + N */

nvmlReturn_t nvmlDeviceGetCurrPcieLinkWidth(nvmlDevice_t device, unsigned *lanes) ON_GPU(*lanes = 16)

nvmlReturn_t nvmlDeviceGetMaxPcieLinkWidth(nvmlDevice_t device, unsigned *lanes) ON_GPU(*lanes = 16)

nvmlReturn_t nvmlDeviceGetCurrPcieLinkGeneration(nvmlDevice_t device, unsigned *at) ON_GPU(*at = 5)

nvmlReturn_t nvmlDeviceGetMaxPcieLinkGeneration(nvmlDevice_t device, unsigned *at) ON_GPU(*at = 5)

static void field_value(nvmlFieldValue_t *field) {
    field->timestamp = microseconds();
    field->nvmlReturn = NVML_SUCCESS;
    memset(&field->value, 0xAB, sizeof field->value); /* shows a read of the wrong member */
    field->valueType = NVML_VALUE_TYPE_UNSIGNED_LONG_LONG;
    switch (field->fieldId) {
    case NVML_FI_DEV_MEMORY_TEMP:
        field->valueType = NVML_VALUE_TYPE_UNSIGNED_INT;
        field->value.uiVal = 61;
        break;
    case NVML_FI_DEV_TOTAL_ENERGY_CONSUMPTION: field->value.ullVal = 9007199254740993ULL; break;
    case NVML_FI_DEV_ECC_CURRENT: field->value.ullVal = 1; break;
    case NVML_FI_DEV_REMAPPED_COR: field->value.ullVal = 2; break;
    case NVML_FI_DEV_REMAPPED_UNC: field->value.ullVal = 1; break;
    case NVML_FI_DEV_REMAPPED_FAILURE: field->value.ullVal = 0; break;
    case NVML_FI_DEV_PERF_POLICY_POWER: /* a quarter of the time, in nanoseconds */
        field->value.ullVal = field->timestamp * 250;
        break;
    case NVML_FI_DEV_NVLINK_LINK_COUNT: field->value.ullVal = 18; break;
    case NVML_FI_DEV_NVLINK_GET_STATE: field->value.ullVal = NVML_NVLINK_STATE_ACTIVE; break;
    case NVML_FI_DEV_TEMPERATURE_SLOWDOWN_TLIMIT:
        field->valueType = NVML_VALUE_TYPE_SIGNED_INT;
        field->value.siVal = -2;
        break;
    /* No real card has all of these, so a benchmark makes more calls than one would. */
    case NVML_FI_DEV_GET_GPU_RECOVERY_ACTION:
    case NVML_FI_DEV_ECC_DBE_VOL_TOTAL:
    case NVML_FI_DEV_ECC_SBE_VOL_TOTAL:
    case NVML_FI_DEV_ECC_DBE_AGG_TOTAL:
    case NVML_FI_DEV_ECC_SBE_AGG_TOTAL:
    case NVML_FI_DEV_REMAPPED_PENDING:
    case NVML_FI_DEV_RETIRED_SBE:
    case NVML_FI_DEV_RETIRED_DBE:
    case NVML_FI_DEV_RETIRED_PENDING:
    case NVML_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL:
    case NVML_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL:
    case NVML_FI_DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL:
    case NVML_FI_DEV_NVLINK_CRC_DATA_ERROR_COUNT_TOTAL:
    case NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS:
    case NVML_FI_DEV_NVLINK_COUNT_EFFECTIVE_ERRORS:
    case NVML_FI_DEV_NVLINK_COUNT_SYMBOL_ERRORS:
    case NVML_FI_DEV_NVLINK_COUNT_RCV_ERRORS:
    case NVML_FI_DEV_NVLINK_COUNT_RCV_REMOTE_ERRORS:
    case NVML_FI_DEV_NVLINK_COUNT_RCV_GENERAL_ERRORS:
    case NVML_FI_DEV_NVLINK_COUNT_LOCAL_LINK_INTEGRITY_ERRORS:
    case NVML_FI_DEV_NVLINK_COUNT_MALFORMED_PACKET_ERRORS:
    case NVML_FI_DEV_NVLINK_COUNT_BUFFER_OVERRUN_ERRORS:
    case NVML_FI_DEV_NVLINK_COUNT_XMIT_DISCARDS:
    case NVML_FI_DEV_NVLINK_COUNT_SYMBOL_BER:
    case NVML_FI_DEV_NVLINK_COUNT_EFFECTIVE_BER:
    case NVML_FI_DEV_PERF_POLICY_THERMAL:
    case NVML_FI_DEV_CLOCKS_EVENT_REASON_SW_THERM_SLOWDOWN:
    case NVML_FI_DEV_CLOCKS_EVENT_REASON_HW_THERM_SLOWDOWN:
    case NVML_FI_DEV_CLOCKS_EVENT_REASON_HW_POWER_BRAKE_SLOWDOWN: field->value.ullVal = 0; break;
    case NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_RX:
    case NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX: /* 1,250,250 KiB a second, over all links */
        field->value.ullVal = field->timestamp + field->timestamp / 4 + field->timestamp / 4000;
        if (field->scopeId != 0xFFFFFFFF) field->nvmlReturn = NVML_ERROR_INVALID_ARGUMENT;
        break;
    default: field->nvmlReturn = NVML_ERROR_NOT_SUPPORTED;
    }
}

nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t device, int count, nvmlFieldValue_t *fields)
    ON_GPU(for (int i = 0; i < count; i++) field_value(&fields[i]))

nvmlReturn_t nvmlDeviceGetSupportedEventTypes(nvmlDevice_t device, unsigned long long *types)
    ON_GPU(*types = nvmlEventTypeXidCriticalError)

nvmlReturn_t nvmlEventSetCreate(nvmlEventSet_t *set) {
    *set = calloc(1, sizeof **set);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlEventSetFree(nvmlEventSet_t set) { free(set); return enter("exit", __func__); }

nvmlReturn_t nvmlDeviceRegisterEvents(nvmlDevice_t device, unsigned long long types,
                                      nvmlEventSet_t set) ON_GPU(
    if (types & ~nvmlEventTypeXidCriticalError) UNSUPPORTED; set->device = device)

nvmlReturn_t nvmlEventSetWait_v2(nvmlEventSet_t set, nvmlEventData_t *event, unsigned timeout) {
    int xid = number_in(name_of(set->device), ".xid");
    if (!xid) return NVML_ERROR_TIMEOUT;
    unlink(path(name_of(set->device), ".xid"));
    *event = (nvmlEventData_t){set->device, nvmlEventTypeXidCriticalError, xid, ~0U, ~0U};
    return NVML_SUCCESS;
}

#ifndef DRIVER_470

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t *memory) ON_GPU(
    if (memory->version != nvmlMemory_v2) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    memory->total = 81920 * MIB; memory->reserved = 500 * MIB;
    memory->used = 10000 * MIB; memory->free = 71420 * MIB)

nvmlReturn_t nvmlDeviceGetCurrentClocksEventReasons(nvmlDevice_t device, unsigned long long *reasons)
    ON_GPU(*reasons = nvmlClocksEventReasonSwPowerCap)

nvmlReturn_t nvmlDeviceGetMarginTemperature(nvmlDevice_t device, nvmlMarginTemperature_t *margin) ON_GPU(
    if (margin->version != nvmlMarginTemperature_v1) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    margin->marginTemperature = 37)

nvmlReturn_t nvmlDeviceGetUnrepairableMemoryFlag_v1(nvmlDevice_t device,
                                                    nvmlUnrepairableMemoryStatus_v1_t *status) ON_GPU(
    status->bUnrepairableMemory = 0)

nvmlReturn_t nvmlDeviceGetSramEccErrorStatus(nvmlDevice_t device, nvmlEccSramErrorStatus_t *status) ON_GPU(
    if (status->version != nvmlEccSramErrorStatus_v1) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    *status = (nvmlEccSramErrorStatus_t){.version = status->version})

nvmlReturn_t nvmlDeviceGetGpuFabricInfoV(nvmlDevice_t device, nvmlGpuFabricInfoV_t *fabric) ON_GPU(
    if (fabric->version != nvmlGpuFabricInfo_v3) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    fabric->state = NVML_GPU_FABRIC_STATE_COMPLETED;
    fabric->healthSummary = NVML_GPU_FABRIC_HEALTH_SUMMARY_HEALTHY)

nvmlReturn_t nvmlDeviceGetGridLicensableFeatures_v4(nvmlDevice_t device,
                                                    nvmlGridLicensableFeatures_t *licence) ON_GPU(
    memset(licence, 0, sizeof *licence);
    licence->isGridLicenseSupported = 1;
    licence->licensableFeaturesCount = 2;
    licence->gridLicensableFeatures[1].featureCode = NVML_GRID_LICENSE_FEATURE_CODE_VGPU;
    licence->gridLicensableFeatures[1].featureState = 1)

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned *count,
                                                     nvmlProcessInfo_t *list) ON_GPU(*count = 0)

nvmlReturn_t nvmlDeviceGetGraphicsRunningProcesses_v3(nvmlDevice_t device, unsigned *count,
                                                      nvmlProcessInfo_t *list) ON_GPU(*count = 0)

nvmlReturn_t nvmlGpmQueryDeviceSupport(nvmlDevice_t device, nvmlGpmSupport_t *support) ON_GPU(
    if (support->version != NVML_GPM_SUPPORT_VERSION) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    support->isSupportedDevice = !exists(name_of(device), ".no_gpm"))

nvmlReturn_t nvmlGpmSampleAlloc(nvmlGpmSample_t *sample) {
    *sample = calloc(1, sizeof **sample);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpmSampleFree(nvmlGpmSample_t sample) { free(sample); return enter("exit", __func__); }

nvmlReturn_t nvmlGpmSampleGet(nvmlDevice_t device, nvmlGpmSample_t sample) ON_GPU(
    sample->taken = microseconds())

nvmlReturn_t nvmlGpmMigSampleGet(nvmlDevice_t device, unsigned instance, nvmlGpmSample_t sample)
    ON_GPU(sample->taken = microseconds())

nvmlReturn_t nvmlGpmMetricsGet(nvmlGpmMetricsGet_t *request) {
    if (request->version != NVML_GPM_METRICS_GET_VERSION || request->numMetrics > 98 ||
        !request->sample1->taken || request->sample2->taken - request->sample1->taken <= 100000)
        return NVML_ERROR_INVALID_ARGUMENT;
    for (unsigned i = 0; i < request->numMetrics; i++) {
        request->metrics[i].nvmlReturn = NVML_SUCCESS;
        request->metrics[i].value = request->metrics[i].metricId + 0.5;
    }
    return NVML_SUCCESS;
}

#endif
