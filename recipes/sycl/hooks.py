"""What abtool has to know about a side that has dpctl. Runs inside it."""

import os


def before_imports():
    """The CPU driver from PyPI does not register itself."""
    driver = os.path.join(os.environ["ABTOOL_TREE"], "lib", "libintelocl.so")
    if os.path.exists(driver):
        os.environ.setdefault("OCL_ICD_FILENAMES", driver)


def describe():
    import dpctl

    devices = ", ".join(device.name for device in dpctl.get_devices()) or "no device"
    return {"reports": f"dpctl {dpctl.__version__} with {devices}"}
