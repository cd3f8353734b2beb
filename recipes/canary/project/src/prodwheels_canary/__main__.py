"""Say where the GPU runtime came from and, if there is a GPU, run the kernel."""

from prodwheels_canary import BACKEND, check_kernel, device_count, runtime_libraries

print(f"backend: {BACKEND}")
for path in runtime_libraries():
    print(f"runtime: {path}")
if device_count():
    check_kernel()
    print("kernel: passed")
else:
    print("kernel: not tested (no GPU)")
