"""Each scenario resumes two machines from a saved state, so it depends on no other scenario.

`fresh` has never seen sparkd. `joined` is a cluster whose cable has no addresses, and `serving` has addresses and
serves the fake engine at TP=2. The last two are made once for each package.
"""

import functools
import hashlib
import inspect
import shutil

import pytest

from harness import BINARY, FAKE_ENGINE, ROOT
from lab.cache import cache_dir, cache_lock, cached, fingerprint
from lab.commands import run
from lab.image import IMAGE, IMAGE_SETTINGS, base_image
from lab.later_suites import docker_packages
from lab.locks import locked
from lab.released import released_package
from lab.vm.disk import base_disk
from lab.vm.network import HOST_ADDRESS, enter_new_network
from lab.vm.pair import NUMBERS, Pair
from lab.vm.qemu import install_qemu
from mock_hub import FAKE_MODEL, MockHub
from owner import HUB_PORT, Owner
from packages import make_package

WORK = ROOT / "build/vm"
STATES = ("fresh", "joined", "serving")


def digest(*files):
    return fingerprint(*(hashlib.sha256(it.read_bytes()).hexdigest() for it in files))


class States:
    def __init__(self, disk, image):
        self._disk, self._image = disk, image
        self._machines = digest(ROOT / "lab/vm/qemu.py")

    def resume(self, state, folder):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        return Pair(self._disk, state, folder)

    def fresh(self):
        def prepare(machine):
            machine.put(self._image)
            settings = " ".join(f"--change '{it}'" for it in IMAGE_SETTINGS)
            machine.run(f"docker import {settings} {self._image.name} {IMAGE}; rm {self._image.name}", timeout=1800)
            machine.run("sudo sh -ec 'umask 077; fallocate -l 1G /swap.img; mkswap /swap.img; swapon /swap.img; sync'")

        key = fingerprint(self._machines, self._disk.name, self._image.name)
        return self._state("fresh", key, None, lambda pair: pair.on_both(prepare))

    def joined(self):
        return self._state("joined", self._key_of_package, self.fresh(), lambda it: Owner(it).set_up(self.package()))

    def serving(self):
        return self._state("serving", self._key_of_package, self.joined(), lambda it: Owner(it).cable_and_serve())

    def package(self):
        file = WORK / f"sparkd-{self._key_of_package}.deb"
        if not file.exists():
            for outdated in WORK.glob("sparkd-*.deb"):
                outdated.unlink()
            make_package(file)
        return file

    @functools.cached_property
    def _key_of_package(self):
        sources = [it for name in ("deploy/debian/*", "deploy/systemd/*", "recipes/*.yaml") for it in ROOT.glob(name)]
        steps = [inspect.getsource(it) for it in (Owner.set_up, Owner.form_cluster, Owner.cable_and_serve)]
        return fingerprint(self.fresh().name, *steps, digest(BINARY, FAKE_ENGINE / "vllm", *sorted(sources)))

    def _state(self, name, key, parent, prepare):
        def make(saved):
            # A state's disks are overlays on its parent's, so the later states go too.
            for kind in STATES[STATES.index(name) :]:
                for outdated in cache_dir().glob(f"vm-{kind}-*"):
                    shutil.rmtree(outdated)
            with self.resume(parent, WORK / name) as pair:
                prepare(pair)
                pair.save(saved)

        return cached(f"vm-{name}-{key}", make)


@pytest.fixture(scope="session")
def states(request):
    """Downloads and builds what the chosen scenarios need, and then leaves this machine's network for good."""
    WORK.mkdir(parents=True, exist_ok=True)
    install_qemu()
    made = States(base_disk(), base_image("ibverbs-providers", "ibverbs-utils", "perftest"))
    wanted = {name for item in request.session.items for name in item.fixturenames}
    if "released" in wanted:
        released_package("0.1.0")
    if "newest_docker" in wanted:
        docker_packages("forky")
    enter_new_network(NUMBERS)
    # Two runs would delete each other's states.
    with locked(cache_lock("vm")):
        yield made


@pytest.fixture
def released():
    return released_package("0.1.0")


@pytest.fixture
def newest_docker():
    return docker_packages("forky")


@pytest.fixture
def package(states):
    return states.package()


@pytest.fixture
def hub(states):
    with MockHub(HOST_ADDRESS, HUB_PORT) as server:
        server.add(FAKE_MODEL)
        yield server


def scenario(request, states, state):
    folder = WORK / request.node.name.removeprefix("test_")[:40]
    failures = request.session.testsfailed
    with states.resume(state, folder) as pair:
        yield Owner(pair)
        if request.session.testsfailed > failures:
            for machine in pair.machines:
                script = "sudo journalctl --no-pager -o short-precise; sparkd status; sparkd events -n 200"
                said = run(machine.ssh(script), check=False, timeout=300)
                (folder / f"{machine.name}.log").write_text(said.stdout + said.stderr)
            print(f"The machines' logs are in {folder}")


@pytest.fixture
def fresh(request, states, hub):
    yield from scenario(request, states, states.fresh())


@pytest.fixture
def joined(request, states, hub):
    yield from scenario(request, states, states.joined())


@pytest.fixture
def serving(request, states, hub):
    yield from scenario(request, states, states.serving())
