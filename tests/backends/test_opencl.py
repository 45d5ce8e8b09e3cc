"""Broken OpenCL drivers, built here, each beside the working one in a process of its own."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from gpulab.backends import icd, opencl

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("cc"), reason="needs Linux and a C compiler"
)

EMPTY_PLATFORM = r"""
#include <string.h>
static int info(void *platform, unsigned what, size_t room, char *text, size_t *size) {
  const char *answer = what == 0x904 ? "cl_khr_icd" : what == 0x901 ? "OpenCL 1.2 x" : "Hollow";
  if (size) *size = strlen(answer) + 1;
  if (text) strncpy(text, answer, room);
  return 0;
}
static int devices(void *platform, long type, unsigned room, void **found, unsigned *count) {
  if (count) *count = 0;
  return -1;
}
static void *dispatch[256] = {0, info, devices}, *hollow = dispatch;
static int platforms(unsigned room, void **found, unsigned *count) {
  if (count) *count = 1;
  if (found) *found = &hollow;
  return 0;
}
void *clGetExtensionFunctionAddress(const char *name) {
  return !strcmp(name, "clIcdGetPlatformIDsKHR") ? (void *)platforms
       : !strcmp(name, "clGetPlatformInfo") ? (void *)info : 0;
}
"""
ON_LOAD = "#include <stdlib.h>\n#include <unistd.h>\n__attribute__((constructor)) void f() {%s;}"
USE_EVERY_DEVICE = """
import json, gpulab
for device in gpulab.devices():
    with device.use() as queue:
        queue.finish()
print(json.dumps([platform.as_dict() for platform in gpulab.platforms()]))
"""


def install(folder, name, source):
    library = folder / f"{name}.so"
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-xc", "-", "-o", library], input=source.encode(), check=True
    )
    (folder / f"{name}.icd").write_bytes(f"{library}\r\n".encode())


@pytest.mark.parametrize("any_device", ["opencl"], indirect=True)
def test_broken_drivers_are_listed_and_the_good_one_works(tmp_path, any_device):
    for number, driver in enumerate(icd.installed()[:-1]):
        (tmp_path / f"good{number}.icd").write_text(driver.library or "")
    install(tmp_path, "aborts", ON_LOAD % "abort()")
    install(tmp_path, "exits", ON_LOAD % "exit(0)")
    install(tmp_path, "no_driver", "int unrelated;")
    install(tmp_path, "hollow", EMPTY_PLATFORM)
    (tmp_path / "absent.icd").write_text("libabsent.so\n")
    (tmp_path / "blank.icd").write_text("")
    (tmp_path / "binary.icd").write_bytes(bytes(range(256)))
    environment = os.environ | {"OCL_ICD_VENDORS": str(tmp_path)}
    output = subprocess.check_output([sys.executable, "-c", USE_EVERY_DEVICE], env=environment)
    platforms = json.loads(output)
    assert any_device.name in [each["name"] for p in platforms for each in p["devices"]]
    problems = {p["name"].split("/")[-1]: p["problem"] for p in platforms if p["problem"]}
    for name, cause in {
        "aborts.icd": "ended its process (status -6)",
        "exits.icd": "ended its process (status 0)",
        "no_driver.icd": "CL_PLATFORM_NOT_FOUND_KHR",
        "OpenCL: Hollow": "CL_DEVICE_NOT_FOUND",
        "absent.icd": "libabsent.so: cannot open",
        "blank.icd": "name of one library",
        "binary.icd": "name of one library",
    }.items():
        assert cause in problems[name]["cause"]
        assert problems[name]["step"] and problems[name]["remedy"]


def test_a_driver_that_hangs_is_given_up(tmp_path, monkeypatch):
    install(tmp_path, "hangs", ON_LOAD % "sleep(100)")
    monkeypatch.setattr(icd, "PROBE_SECONDS", 1)
    assert "did not answer" in icd.probe(icd.Icd("hangs", str(tmp_path / "hangs.so"))).cause


def test_the_bundled_pocl_is_unusable_without_a_linker(tmp_path, monkeypatch):
    pytest.importorskip("pocl_binary_distribution")
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    (platform,) = opencl.discover()
    assert not platform.devices and "binutils" in platform.problem.remedy
