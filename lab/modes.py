"""The forms that a lab can take."""

import enum


class Mode(enum.StrEnum):
    """Best first. The values are what SPARKD_LAB_MODE accepts."""

    ISOLATED = "isolated"
    NAMESPACES = "namespaces"
    SHARED_DOCKER = "shared-docker"
    LOCAL = "local"

    @property
    def has_namespaces(self) -> bool:
        return self in (Mode.ISOLATED, Mode.NAMESPACES)

    @property
    def has_docker(self) -> bool:
        return self in (Mode.ISOLATED, Mode.SHARED_DOCKER)

    @property
    def without_docker(self) -> "Mode":
        """The mode with the same network, whose clusters start much sooner."""
        return Mode.NAMESPACES if self.has_namespaces else Mode.LOCAL

    @property
    def description(self) -> str:
        network = "each node has its own network namespace" if self.has_namespaces else "the nodes share loopback"
        if self is Mode.ISOLATED:
            return f"{network} and its own Docker engine"
        if self is Mode.SHARED_DOCKER:
            return f"{network} and this machine's Docker engine"
        return f"{network}, and ranks run as plain processes under the local executor"
