"""The description of a stack that runs, baselines and journals store."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class BackendDefinition:
    """A backend that is not bundled. The fields are the keys of `[backends.NAME]`."""

    name: str
    platform: str
    library: str = ""
    mask: str = ""
    packages: list[str] = field(default_factory=list)
    tools: dict[str, str] = field(default_factory=dict)
    on_cpu: bool = False
    """Its devices are the host's own cores. The probe finds that out."""


@dataclass(frozen=True)
class Fingerprint:
    """What was under test. Fields stay empty where the stack did not start or did not say."""

    name: str = ""
    backend: str = ""
    platform: str = ""
    """What JAX_PLATFORMS calls the backend in this stack."""
    python: str = ""
    packages: dict[str, str] = field(default_factory=dict)
    plugin: dict[str, str] = field(default_factory=dict)
    driver: dict[str, str] = field(default_factory=dict)
    toolkit: dict[str, str] = field(default_factory=dict)
    devices: list[str] = field(default_factory=list)
    hardware: str = ""
    """What one device is. Baselines are kept under it."""
    env: dict[str, str] = field(default_factory=dict)
    x64: bool = False
    jax_digest: str = ""
    jax_modified: list[str] = field(default_factory=list)
    """Files of jax that differ from what was installed."""
    installed: dict[str, str] = field(default_factory=dict)
    """The wheels laid over the stack for this run, with their digests."""
    host: str = ""
    definition: BackendDefinition | None = None
    library_digest: str = ""
    """Of the plugin's PJRT library."""
    exclusive: bool = False
    """A device refuses a second process."""
    image: str = ""
    """The digest of its container's image."""
    startup: dict[str, str] | None = None
    """The digest of each module of no installed package that starting its backend runs, or None."""

    @property
    def on_cpu(self) -> bool:
        """Whether it computes on the host's cores, and so is timed as the CPU is."""
        return self.definition.on_cpu if self.definition else self.backend == "cpu"
