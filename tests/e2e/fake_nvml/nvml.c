// A stand-in for libnvidia-ml.so.1 that answers as a GB10 does. It is compiled against NVIDIA's own nvml.h.
// Files in the folder $FAKE_NVML change it while it runs. Each holds a number:
//   init     what nvmlInit returns
//   status   what each call on the device returns
//   hang     every such call blocks while it is not 0
//   reasons  the clock event reasons
//   pid      a process that holds 3 GiB
//   memory   what nvmlDeviceGetMemoryInfo returns; its figures are zeros
//   clock    the SM clock in MHz
//   lock     what locking the clock returns. The file `locked` then holds the upper limit, or 0 after a reset
#include <nvml.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static long setting(const char* name, long otherwise) {
  char path[4096];
  snprintf(path, sizeof path, "%s/%s", getenv("FAKE_NVML"), name);
  FILE* file = fopen(path, "r");
  if (file == NULL) return otherwise;
  long value = 0;
  const int found = fscanf(file, "%ld", &value);
  fclose(file);
  return found == 1 ? value : otherwise;
}

static int the_gpu;

static nvmlReturn_t status(nvmlDevice_t device) {
  while (setting("hang", 0) != 0) usleep(50000);
  return (void*)device == &the_gpu ? setting("status", NVML_SUCCESS) : NVML_ERROR_INVALID_ARGUMENT;
}

nvmlReturn_t nvmlInit_v2(void) {
  return setting("init", NVML_SUCCESS);
}

nvmlReturn_t nvmlShutdown(void) {
  return NVML_SUCCESS;
}

const char* nvmlErrorString(nvmlReturn_t result) {
  if (result == NVML_ERROR_GPU_IS_LOST) return "GPU is lost";
  return result == NVML_ERROR_LIB_RM_VERSION_MISMATCH ? "Driver/library version mismatch" : "Unknown Error";
}

nvmlReturn_t nvmlSystemGetDriverVersion(char* version, unsigned length) {
  snprintf(version, length, "580.173.02");
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned* count) {
  *count = 1;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t* device) {
  *device = (nvmlDevice_t)&the_gpu;
  return index == 0 ? NVML_SUCCESS : NVML_ERROR_INVALID_ARGUMENT;
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char* name, unsigned length) {
  snprintf(name, length, "NVIDIA GB10");
  return status(device);
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t* utilization) {
  *utilization = (nvmlUtilization_t){.gpu = 96};
  return status(device);
}

nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned* clock) {
  *clock = setting("clock", 2418);
  return type == NVML_CLOCK_SM ? status(device) : NVML_ERROR_NOT_SUPPORTED;
}

nvmlReturn_t nvmlDeviceGetMaxClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned* clock) {
  *clock = 3003;
  return type == NVML_CLOCK_SM ? status(device) : NVML_ERROR_NOT_SUPPORTED;
}

nvmlReturn_t nvmlDeviceSetGpuLockedClocks(nvmlDevice_t device, unsigned lowest, unsigned highest) {
  if (lowest > highest) return NVML_ERROR_INVALID_ARGUMENT;
  if (setting("lock", NVML_SUCCESS) != NVML_SUCCESS) return setting("lock", NVML_SUCCESS);
  char path[4096];
  snprintf(path, sizeof path, "%s/locked", getenv("FAKE_NVML"));
  FILE* file = fopen(path, "w");
  fprintf(file, "%u", highest);
  fclose(file);
  return status(device);
}

nvmlReturn_t nvmlDeviceResetGpuLockedClocks(nvmlDevice_t device) {
  return nvmlDeviceSetGpuLockedClocks(device, 0, 0);
}

nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t device, unsigned* milliwatts) {
  *milliwatts = 42500;
  return status(device);
}

nvmlReturn_t nvmlDeviceGetTotalEnergyConsumption(nvmlDevice_t device, unsigned long long* millijoules) {
  *millijoules = 42500ULL * time(NULL);
  return status(device);
}

nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t device, nvmlTemperatureSensors_t sensor, unsigned* celsius) {
  *celsius = 71;
  return sensor == NVML_TEMPERATURE_GPU ? status(device) : NVML_ERROR_INVALID_ARGUMENT;
}

nvmlReturn_t nvmlDeviceGetCurrentClocksEventReasons(nvmlDevice_t device, unsigned long long* reasons) {
  *reasons = setting("reasons", 0);
  return status(device);
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t* memory) {
  *memory = (nvmlMemory_t){0};
  return status(device) == NVML_SUCCESS ? setting("memory", NVML_ERROR_NOT_SUPPORTED) : status(device);
}

// So many come first that a small buffer does not do.
nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned* count, nvmlProcessInfo_t* list) {
  const unsigned others = 40;
  const unsigned room = *count;
  *count = others + 1;
  if (room < *count) return NVML_ERROR_INSUFFICIENT_SIZE;
  for (unsigned at = 0; at < others; ++at) list[at] = (nvmlProcessInfo_t){.pid = 1, .usedGpuMemory = 5};
  list[others] = (nvmlProcessInfo_t){.pid = setting("pid", 1), .usedGpuMemory = 3ULL << 30};
  return status(device);
}
