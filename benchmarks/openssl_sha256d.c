// The CPU peer for SHA-256d: OpenSSL's block function from the midstate, on one core.
// Arguments: a header in hex, the first nonce and a count. Prints the seconds and the nonce found.
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/sha.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + 1e-9 * time.tv_nsec;
}

int main(int argc, char **argv) {
  unsigned char message[128] = {[80] = 0x80, [126] = 640 / 256, [127] = 640 % 256};
  uint32_t digest[16] = {[8] = 0x80, [15] = __builtin_bswap32(256)};
  uint32_t first = strtoul(argv[2], 0, 10), count = strtoul(argv[3], 0, 10), found = 0;
  for (int i = 0; i < 80; i++) sscanf(argv[1] + 2 * i, "%2hhx", message + i);
  SHA256_CTX initial, midstate, state;
  SHA256_Init(&initial);
  midstate = state = initial;
  SHA256_Transform(&midstate, message);

  double began = now();
  for (uint32_t nonce = first; nonce != first + count; nonce++) {
    memcpy(message + 76, &nonce, 4);
    memcpy(state.h, midstate.h, sizeof state.h);
    SHA256_Transform(&state, message + 64);
    for (int i = 0; i < 8; i++) digest[i] = __builtin_bswap32(state.h[i]);
    memcpy(state.h, initial.h, sizeof state.h);
    SHA256_Transform(&state, (unsigned char *)digest);
    if (state.h[7] == 0) found = nonce;
  }
  printf("%f %u\n", now() - began, found);
}
