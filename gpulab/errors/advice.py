"""What the libraries do not say about their codes: kinds, remedies, and OpenCL's descriptions."""

import re

# The first pattern that a code's name matches gives its kind.
_KINDS = {
    "success": "SUCCESS",
    "fault": "ILLEGAL(ADDRESS|INSTRUCTION)|MISALIGNEDADDRESS|INVALID(PC|ADDRESSSPACE)$|ASSERT"
    "|HARDWARESTACK|LAUNCH(FAIL|TIMEOUT)|UNCORRECTABLE|CONTAINED|EXECSTATUS|TENSORMEMORYLEAK",
    "memory": "OUTOF(HOST)?MEMORY|ALLOCATION|^CLOUTOFRESOURCES",
    "setup": "NODEVICE|INITIALIZ|DRIVER|STUBLIBRARY|PLATFORMNOTFOUND|DEVICES?(NOTFOUND|NOTAVAIL"
    "|UNAVAIL|NOTLICENSED)|SYSTEMNOTREADY|COMPATNOT|OPERATINGSYSTEM|MPS|(ER|OR)NOTAVAILABLE$",
    "build": "PROGRAMFAILURE|PTX|BINARYFOR|KERNELIMAGE|ERRORINVALID(IMAGE|SOURCE)|JIT"
    "|SHAREDOBJECT|INVALIDBINARY|(BUILD|COMPILER|LINKER)OPTIONS",
    "launch": "LAUNCH|INVALIDCONFIGURATION|INVALID(GLOBAL|WORK)",
    "unsupported": "NOTSUPPORTED|UNSUPPORTED|NOTYETIMPLEMENTED",
    "argument": "INVALID|NOTFOUND|MISMATCH|MISALIGNED|OVERLAP|EXCEEDED",
    "unknown": "UNKNOWN",
}


def kind_of(name: str) -> str:
    """Sort a code by its name. What fits no other kind is a call made in the wrong state."""
    letters = name.upper().replace("_", "")
    return next((kind for kind, pattern in _KINDS.items() if re.search(pattern, letters)), "state")


_RESTART = "The context is lost: restart Python (in a notebook, Kernel > Restart Kernel)."
_UPDATE_DRIVER = "Update the NVIDIA driver, or install gpulab[cu12], which suits older drivers."
_SMALLER_GROUP = "Choose a work-group size within the limits that `gpulab devices` shows."

REMEDIES_BY_KIND = {
    "memory": "Use a smaller size, or free memory that other programs and notebooks hold.",
    "fault": _RESTART,
}

CUDA_REMEDIES = {
    1: "Check the call's arguments, and for a launch its grid, block and shared memory size.",
    3: "Check that nvidia-smi works. CUDA cannot be used in a forked child: use spawn.",
    9: "Choose a grid and a block within the limits that `gpulab devices` shows.",
    34: "Take the toolkit's stubs folder out of LD_LIBRARY_PATH, and install the NVIDIA driver.",
    35: _UPDATE_DRIVER,
    46: "Another process holds the GPU in exclusive mode: look for it with nvidia-smi.",
    100: "Check that nvidia-smi lists a GPU and that CUDA_VISIBLE_DEVICES does not hide it.",
    101: "Choose one of the devices that `gpulab devices` lists.",
    200: _UPDATE_DRIVER,
    201: "Make a context current on this thread before the call.",
    209: "Compile for this GPU's architecture, which `gpulab devices` shows.",
    218: "Read the compiler's log, and compile for this GPU's architecture.",
    222: _UPDATE_DRIVER,
    700: f"Check each index against its array's shape. {_RESTART}",
    701: "Use fewer threads in a block: together they need more registers than there are.",
    702: f"Split the work into shorter launches, or look for an endless loop. {_RESTART}",
    716: f"Align each address to the size of what is read or written there. {_RESTART}",
    802: "Start NVIDIA's fabric manager service, and wait for it to come up.",
    803: "The driver's library and kernel module differ, as after an update: reboot.",
    804: "Remove the cuda-compat package from the library path, or update the driver.",
    999: "Restart Python. If that fails, as it may after a suspend, reboot.",
}

OPENCL_REMEDIES = {
    -1: "Check that the hardware is present and that this user may open it (/dev/dri, /dev/kfd).",
    -2: "Close the program that holds the device, and try again.",
    -3: "Install the full driver, with its compiler.",
    -11: "Read the build log, and fix the first error in it.",
    -14: "Find the earlier command that failed, and fix that.",
    -30: "Check the call's arguments, above all sizes and offsets.",
    -46: "Use the name of a __kernel function in the program.",
    -51: "Pass scalars as NumPy types of the size that the kernel declares.",
    -52: "Set every argument of the kernel before the launch.",
    -54: f"{_SMALLER_GROUP} It must divide the global size.",
    -55: _SMALLER_GROUP,
    -61: "Ask for more than 0 bytes, and no more than the device allows in one buffer.",
    -1001: "Install the OpenCL driver of your GPU's maker, or PoCL for the CPU.",
}

# pyopencl has names only. Those not listed here read well enough as "The ... is not valid."
_OPENCL_DESCRIPTIONS = {
    "SUCCESS": "The call succeeded.",
    "DEVICE_NOT_FOUND": "The platform has no device of the requested type.",
    "DEVICE_NOT_AVAILABLE": "The device exists but cannot be used now.",
    "COMPILER_NOT_AVAILABLE": "The driver has no compiler for OpenCL C.",
    "LINKER_NOT_AVAILABLE": "The driver has no linker.",
    "MEM_OBJECT_ALLOCATION_FAILURE": "The device has no room for a buffer or an image.",
    "OUT_OF_RESOURCES": "The device ran out of a resource, or a kernel accessed a bad address.",
    "OUT_OF_HOST_MEMORY": "The driver could not get memory on the host.",
    "PROFILING_INFO_NOT_AVAILABLE": "The queue does not profile, or the command has not finished.",
    "MEM_COPY_OVERLAP": "The source and the destination of a copy overlap.",
    "IMAGE_FORMAT_MISMATCH": "Two images that must share a format do not.",
    "IMAGE_FORMAT_NOT_SUPPORTED": "The device does not support the image's format.",
    "BUILD_PROGRAM_FAILURE": "The program did not build.",
    "COMPILE_PROGRAM_FAILURE": "The program did not compile.",
    "LINK_PROGRAM_FAILURE": "The program did not link.",
    "MAP_FAILURE": "A buffer could not be mapped into host memory.",
    "MISALIGNED_SUB_BUFFER_OFFSET": "A sub-buffer starts at an offset that is not aligned.",
    "EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST": "A command that this one waits for failed.",
    "DEVICE_PARTITION_FAILED": "The device could not be divided as requested.",
    "KERNEL_ARG_INFO_NOT_AVAILABLE": "The program was built without details of its arguments.",
    "MAX_SIZE_RESTRICTION_EXCEEDED": "A size is above the largest that the device allows.",
    "PLATFORM_NOT_FOUND_KHR": "No OpenCL driver offers a platform.",
    "INVALID_OPERATION": "The operation is not allowed on this object in its present state.",
    "INVALID_KERNEL_NAME": "The program has no kernel of that name.",
    "INVALID_KERNEL_ARGS": "Some of the kernel's arguments have not been set.",
    "INVALID_PROGRAM_EXECUTABLE": "The program has not been built for this device.",
}
_SPELLED_OUT = {"arg": "argument", "mem": "memory", "ptr": "pointer", "gl": "OpenGL"}


def describe_opencl(name: str) -> str:
    """A sentence for one of pyopencl's status names."""
    if name in _OPENCL_DESCRIPTIONS:
        return _OPENCL_DESCRIPTIONS[name]
    first, *rest = (_SPELLED_OUT.get(word, word) for word in name.lower().split("_"))
    if first != "invalid":
        return f"{' '.join([first, *rest]).capitalize()}."
    return f"The {' '.join(rest)} {'are' if name.endswith('S') else 'is'} not valid."
