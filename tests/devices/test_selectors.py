"""CEL as Kubernetes evaluates it, and how seldom it is run."""

import subprocess
import sys

import pytest

from devices.builders import ATTRIBUTES as A
from devices.builders import CAPACITY as C
from devices.builders import DRIVER, device_class, gpu, gpu_slice, wanting
from devices.matching import Matching
from pgsched.engine.allocators.devices.selectors import Selector

VERSION = f"{A}.cudaComputeCapability"
TRUE = [
    f"device.driver == '{DRIVER}' && !device.allowMultipleAllocations",
    f"{A}.productName.lowerAscii().matches('^h[0-9]+$') // it's a comment",
    f"{A}['productName'] in ['A100', \"H100\"]",
    "device.attributes[device.driver].type == 'gpu'",
    "device.attributes['resource.kubernetes.io'].pcieRoot == 'pci0000:00'",
    "!has(device.attributes['other.example.com'].flag) && size(device.capacity['other.example.com']) == 0",
    "!('other.example.com' in device.attributes) || device.attributes['other.example.com'].flag",
    f"{A}.?missing.orValue(3) == 3 && 'uuid' in {A} && !('missing' in {A})",
    f"cel.bind(a, {A}, a.type == 'gpu' && a.cudaComputeCapability.minor() == 0)",
    f"{C}.memory == quantity('81920Mi') && {C}.memory.compareTo(quantity('80G')) == 1",
    f"{C}.memory.sub(quantity('79Gi')).add(1).asInteger() == 1073741825",
    "quantity('1500m').asApproximateFloat() == 1.5 && !quantity('1500m').isInteger()",
    "quantity('-1').sign() == -1 && sign(quantity('0')) == 0 && quantity('1e3') == quantity('1k')",
    "isQuantity('1.5Gi') && !isQuantity('1.5GB') && !isQuantity(' 1')",
    f"{VERSION}.isLessThan(semver('10.0.0')) && {VERSION} == semver('9.0.0+build') && {VERSION}.major() == 9",
    "semver('1.0.0-rc.2').isLessThan(semver('1.0.0-rc.10')) && semver('1.0.0').isGreaterThan(semver('1.0.0-rc.10'))",
    "semver('1.0.0-9').isLessThan(semver('1.0.0-a')) && semver('1.0.0-a').isLessThan(semver('1.0.0-a.1'))",
    "semver('v01.2', true) == semver('1.2.0') && isSemver('v1', true) && !isSemver('1.2') && !isSemver('1.0.0-01')",
    f"sets.contains(['A100', 'H100'], [{A}.productName]) && !sets.intersects([1], [2]) && sets.equivalent([1, 1], [1])",
    "'device.attributes[x] // $0' == 'device.attributes' + r'[x] // $0' && b'a' != b'b' && '''a'b''' == \"a'b\"",
]
FAILING = {
    f"{A}.missing == 1": 'Key not found in map : "missing"',
    f"{A}.productName": "its result is not a boolean",
    "quantity('lots') == quantity('1')": "'lots' is not a quantity, such as 500m, 2 or 4Gi",
    f"{C}.memory.isLessThan({VERSION})": "a quantity is expected",
    "quantity('1500m').asInteger() == 1": "cannot convert value to integer",
    "lists.range(200).all(x, lists.range(200).all(y, true))": "it is too costly",
}
TELLING_BY_UUID = [
    f"{A}.uuid == 'GPU-0'",
    f"{A}['uu' + 'id'] == 'GPU-0'",
    f"{A}['\\x75uid'] == 'GPU-0'",
    f"{A}.exists(name, {A}[name] == 'GPU-0')",
    f"cel.bind(a, {A}, a.exists(name, a[name] == 'GPU-0'))",
    f"cel.bind(d, device, d.attributes['{DRIVER}']['uu' + 'id'] == 'GPU-0')",
    f"'uu' + 'id' in {A} && size({A}) == 4 && {A}[?'u' + 'uid'].orValue('') == 'GPU-0'",
]


@pytest.mark.parametrize("expression", TRUE)
def test_what_holds(expression):
    assert Selector(expression).test(DRIVER, gpu(0)) is True
    assert Selector(f"!({expression}\n)").test(DRIVER, gpu(0)) is False


@pytest.mark.parametrize("expression", FAILING)
def test_a_failing_selector_harms_only_its_own_claim(expression):
    world = Matching(gpu_slice("n", 2))
    said = f"a CEL selector for request gpu fails on the device {DRIVER}/n/gpu-0: {FAILING[expression]}"
    assert world.matcher.obstacle((wanting(expression),)) == said
    assert world.answer(wanting(expression)) == "never no_match"
    assert (world.matcher.obstacle((wanting(),)), world.answer(wanting())) == ("", "gpu-0")


def test_a_selector_sees_only_the_devices_of_its_class():
    world = Matching(gpu_slice("n", 1), device_class("nic", "nic"))
    assert world.matcher.obstacle((wanting(f"{A}.speed > 1", device_class="nic"),)) == ""


def test_classes_and_selectors_that_cannot_be_used_say_so():
    world = Matching(gpu_slice("n", 1), device_class("odd", unsupported="a selector that is not CEL"))
    assert [
        world.matcher.obstacle((spec,))
        for spec in (wanting(device_class="none"), wanting(device_class="odd"), wanting("isURL('x')"))
    ] == [
        "the DeviceClass none does not exist",
        "the DeviceClass odd has a selector that is not CEL, which pgsched cannot evaluate",
        "pgsched cannot compile a CEL selector of request gpu: 1:6: undeclared reference to 'isURL'",
    ]
    world.put(device_class("none"))
    assert world.answer(wanting(device_class="none")) == "gpu-0"


@pytest.mark.parametrize("expression", TRUE[:4] + TRUE[8:11])
def test_devices_that_it_cannot_tell_apart_are_evaluated_once(expression):
    selector = Selector(expression)
    assert all(selector.test(DRIVER, gpu(minor)) is True for minor in range(8))
    assert len(selector.results) == 1


@pytest.mark.parametrize("expression", TELLING_BY_UUID)
def test_no_attribute_that_it_can_reach_is_hidden(expression):
    selector = Selector(expression)
    assert [selector.test(DRIVER, gpu(minor)) for minor in range(2)] == [True, False]


def test_a_costly_selector_is_run_on_few_devices():
    costly, cheap = Selector(f"size(lists.range(9)) > 0 && {A}.uuid != ''"), Selector(f"[''].all(u, {A}.uuid != u)")
    assert [costly.test(DRIVER, gpu(minor)) for minor in range(52)] == [True] * 50 + ["it is too costly"] * 2
    assert all(cheap.test(DRIVER, gpu(minor)) is True for minor in range(500))


def test_cel_is_loaded_only_for_a_selector_and_may_be_missing():
    program = """
import sys
from pgsched.engine.allocators.devices import matcher, selectors
assert "cel_expr_python" not in sys.modules
sys.modules["cel_expr_python"] = None
print(selectors.Selector("true").error)
"""
    said = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert said == "the package cel-expr-python is not installed\n"
