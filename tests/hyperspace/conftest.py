from tests.support.zookeeper import chroot, coordinator  # noqa: F401
