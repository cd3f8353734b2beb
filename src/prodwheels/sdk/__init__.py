"""A ROCm prefix as wheels, in the layout of AMD's."""

from prodwheels.sdk.build import SdkResult, build_sdk, prefix_fingerprint

__all__ = ["SdkResult", "build_sdk", "prefix_fingerprint"]
