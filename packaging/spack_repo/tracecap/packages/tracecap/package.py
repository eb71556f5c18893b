from pathlib import Path

from spack.package import Executable, depends_on, license, run_after, variant, version
from spack_repo.builtin.build_systems.cargo import CargoPackage


class Tracecap(CargoPackage):
    """Says which rank stalled an MPI job, why, what it cost and what to change."""

    # The checkout that holds this recipe.
    git = Path(__file__).resolve().parents[5].as_uri()

    license("MIT OR Apache-2.0")
    version("main", branch="main")
    variant("distributed", default=False, description="Queries on workers across machines")

    # One executable serves every MPI, so it depends on none.
    depends_on("c", type="build")
    depends_on("rust@1.94:", type="build")

    @property
    def build_args(self) -> list[str]:
        return ["--locked", *(["--features=distributed"] if self.spec.satisfies("+distributed") else [])]

    @run_after("install")
    def install_man_pages(self) -> None:
        Executable(self.prefix.bin.tracecap)("man", self.prefix.share.man.man1)
