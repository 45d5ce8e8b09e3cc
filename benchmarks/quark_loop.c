// Calls a peer's Quark for a run of nonces, so that no Python is counted against it.
#include <stdint.h>
#include <string.h>

typedef void Hash(const char *header, char *digest);

// Gives the first nonce whose hash's top word is at most `top`, or else `stop`.
uint32_t first_passing(Hash *hash, const char *given, uint32_t start, uint32_t stop, uint32_t top) {
  uint32_t header[20], digest[16];
  memcpy(header, given, 80);
  for (header[19] = start; header[19] < stop; header[19]++) {
    hash((const char *)header, (char *)digest);
    if (digest[7] <= top) break;
  }
  return header[19];
}
