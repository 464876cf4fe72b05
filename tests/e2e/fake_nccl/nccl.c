// A stand-in for libnccl.so.2 and the CUDA runtime, compiled against NVIDIA's own headers. The GPU's memory is the
// heap, and an all-reduce really sums the ranks' buffers, over TCP through rank 0.
// FAKE_FAULT=KIND:RANK makes that rank fail:
//   no-gpu  cudaSetDevice fails              init   ncclCommInitRank fails, with a warning in the log
//   wrong   one element of a large sum       stale  the small sums after the first are not written
//   hang    a large all-reduce never ends    broken it never ends, and has an asynchronous error
//   crash   the process dies in it
#include <arpa/inet.h>
#include <nccl.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { kMostRanks = 8, kLarge = 1000, kMostBytes = 512 << 20 };

static int own_rank = -1;
static int rank_count;
static int listener;
static int peers[kMostRanks];
static bool stuck;

static bool has_fault(const char* kind) {
  const char* fault = getenv("FAKE_FAULT");
  char own[40];
  snprintf(own, sizeof own, "%s:%d", kind, own_rank);
  return fault != NULL && strcmp(fault, own) == 0;
}

static void write_log(const char* line) {
  FILE* file = fopen(getenv("NCCL_DEBUG_FILE"), "a");
  fprintf(file, "host:1:1 [0] %s\n", line);
  fclose(file);
}

ncclResult_t ncclGetVersion(int* version) {
  *version = NCCL_VERSION_CODE;
  return ncclSuccess;
}

const char* ncclGetErrorString(ncclResult_t result) {
  return result == ncclRemoteError ? "remote process exited" : "unhandled system error";
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  const char* own = getenv("VLLM_HOST_IP");
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = inet_addr(own != NULL ? own : "127.0.0.1")};
  socklen_t size = sizeof address;
  listener = socket(AF_INET, SOCK_STREAM, 0);
  if (bind(listener, (void*)&address, size) != 0 || listen(listener, kMostRanks) != 0) return ncclSystemError;
  getsockname(listener, (void*)&address, &size);
  // At the very end, so that all of the id must reach the other ranks.
  memcpy(id->internal + sizeof id->internal - size, &address, size);
  return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t* comm, int ranks, ncclUniqueId id, int rank) {
  own_rank = rank;
  rank_count = ranks;
  *comm = (ncclComm_t)peers;
  const char* disabled = getenv("NCCL_IB_DISABLE");
  write_log(disabled != NULL && *disabled == '0' ? "NCCL INFO Using network IB" : "NCCL INFO Using network Socket");
  if (has_fault("init")) {
    write_log("misc/ibvwrap.cc:302 NCCL WARN Call to ibv_modify_qp failed with 110 Connection timed out");
    return ncclSystemError;
  }
  struct sockaddr_in address;
  memcpy(&address, id.internal + sizeof id.internal - sizeof address, sizeof address);
  for (int at = 0; at < (rank == 0 ? ranks - 1 : 1); ++at) {
    peers[at] = rank == 0 ? accept(listener, NULL, NULL) : socket(AF_INET, SOCK_STREAM, 0);
    if (rank != 0 && connect(peers[at], (void*)&address, sizeof address) != 0) return ncclSystemError;
    setsockopt(peers[at], IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
  }
  return ncclSuccess;
}

// As with RDMA, a peer that has gone is only silent.
static void receive(int peer, float* values, size_t count) {
  if (recv(peer, values, count * sizeof *values, MSG_WAITALL) != (ssize_t)(count * sizeof *values)) stuck = true;
}

static void sum(float* values, size_t count) {
  if (own_rank != 0) {
    send(peers[0], values, count * sizeof *values, MSG_NOSIGNAL);
    receive(peers[0], values, count);
    return;
  }
  float* theirs = calloc(count, sizeof *theirs);
  for (int peer = 0; peer < rank_count - 1; ++peer) {
    receive(peers[peer], theirs, count);
    for (size_t at = 0; at < count; ++at) values[at] += theirs[at];
  }
  for (int peer = 0; peer < rank_count - 1 && !stuck; ++peer)
    send(peers[peer], values, count * sizeof *values, MSG_NOSIGNAL);
  free(theirs);
}

ncclResult_t ncclAllReduce(const void* sent, void* received, size_t count, ncclDataType_t type, ncclRedOp_t operation,
                           ncclComm_t comm, cudaStream_t stream) {
  static int calls = 0;
  if (type != ncclFloat32 || operation != ncclSum || comm != (ncclComm_t)peers || stream != (cudaStream_t)&stuck)
    return ncclInvalidArgument;
  if (count > kLarge && has_fault("crash")) raise(SIGKILL);
  stuck = stuck || (count > kLarge && (has_fault("hang") || has_fault("broken")));
  if (stuck) return ncclSuccess;
  float* values = memcpy(malloc(count * sizeof *values), sent, count * sizeof *values);
  sum(values, count);
  if (count > kLarge && has_fault("wrong")) values[count - 1] += 1;
  if (++calls == 1 || count > kLarge || count == 1 || !has_fault("stale"))
    memcpy(received, values, count * sizeof *values);
  free(values);
  return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* error) {
  *error = has_fault("broken") ? ncclRemoteError : ncclSuccess;
  usleep(1000);
  return comm == (ncclComm_t)peers ? ncclSuccess : ncclInvalidArgument;
}

const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorNoDevice ? "no CUDA-capable device is detected" : "out of memory";
}

cudaError_t cudaSetDevice(int device) {
  const char* fault = getenv("FAKE_FAULT");
  return device != 0 || (fault != NULL && strncmp(fault, "no-gpu", 6) == 0) ? cudaErrorNoDevice : cudaSuccess;
}

cudaError_t cudaMalloc(void** memory, size_t bytes) {
  static size_t taken = 0;
  taken += bytes;
  *memory = malloc(bytes);
  return taken > kMostBytes ? cudaErrorMemoryAllocation : cudaSuccess;
}

cudaError_t cudaMemset(void* memory, int value, size_t bytes) {
  memset(memory, value, bytes);
  return cudaSuccess;
}

cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, enum cudaMemcpyKind kind) {
  memcpy(to, from, bytes);
  return kind == cudaMemcpyHostToDevice || kind == cudaMemcpyDeviceToHost ? cudaSuccess : cudaErrorInvalidValue;
}

cudaError_t cudaStreamCreate(cudaStream_t* stream) {
  *stream = (cudaStream_t)&stuck;
  return cudaSuccess;
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return *(bool*)stream ? cudaErrorNotReady : cudaSuccess;
}
