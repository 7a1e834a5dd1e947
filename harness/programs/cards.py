"""The NVIDIA cards that programs can be compiled for with none present, from their data sheets."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Card:
    capability: tuple[int, int]
    """Its compute capability, major and minor."""
    cores: int
    """Its streaming multiprocessors."""
    threads_per_core: int
    units_per_core: int
    gigahertz: float
    shared_bytes: int
    """Of each core. A block may have all but a kilobyte of it."""
    cache_bytes: int
    bytes_per_second: int
    memory_bytes: int
    """What the driver leaves to programs."""

    def target_config(self, name: str) -> str:
        """The card as XLA's GpuTargetConfigProto, in text."""
        major, minor = self.capability
        return f"""
            gpu_device_info {{
                threads_per_block_limit: 1024 threads_per_warp: 32
                threads_per_core_limit: {self.threads_per_core}
                registers_per_core_limit: 65536 registers_per_block_limit: 65536
                block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
                shared_memory_per_block: 49152 shared_memory_per_core: {self.shared_bytes}
                shared_memory_per_block_optin: {self.shared_bytes - 1024}
                core_count: {self.cores} fpus_per_core: {self.units_per_core}
                clock_rate_ghz: {self.gigahertz} l2_cache_size: {self.cache_bytes}
                memory_bandwidth: {self.bytes_per_second} device_memory_size: {self.memory_bytes}
                cuda_compute_capability {{ major: {major} minor: {minor} }}
            }}
            platform_name: "CUDA" device_description_str: "NVIDIA {name.upper()}"
            dnn_version_info {{ major: 9 minor: 7 }} runtime_version {{ major: 12 minor: 8 }}
        """


_OF_80_GIB = 84_929_347_584
CARDS = {
    "a100": Card((8, 0), 108, 2048, 64, 1.41, 164 << 10, 40 << 20, 2_039_000_000_000, _OF_80_GIB),
    "h100": Card((9, 0), 132, 2048, 128, 1.98, 228 << 10, 50 << 20, 3_352_320_000_000, _OF_80_GIB),
}
