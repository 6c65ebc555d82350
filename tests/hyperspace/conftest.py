from tests.support.zookeeper import chroot, coordinator, zookeeper  # noqa: F401
