"""The status page, in headless Chromium. The screenshots go to build/screenshots."""

import importlib
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from harness import ROOT, eventually, or_skip
from lab import apt

pytestmark = pytest.mark.heavy

MARKUP = "<img src=x onerror=\"document.title='run'\"><script>document.title='run'</script><b id=injected>&amp;"


@pytest.fixture
def browser(cluster, tmp_path):
    or_skip("Chromium", apt.install, "chromium", "chromium-driver", "python3-selenium", "fonts-dejavu-core")
    importlib.invalidate_caches()
    webdriver = importlib.import_module("selenium.webdriver")
    options = webdriver.ChromeOptions()
    only_the_lab = f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {cluster.nodes[0].address}"
    for flag in (
        "--headless",
        "--no-sandbox",
        "--no-proxy-server",
        only_the_lab,
        f"--user-data-dir={tmp_path}/chromium",
    ):
        options.add_argument(flag)
    options.ignore_local_proxy_environment_variables()
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    service = webdriver.chrome.service.Service("/usr/bin/chromedriver")
    with webdriver.Chrome(service=service, options=options) as driver:
        yield driver


def text_of(browser, selector):
    return browser.execute_script("return document.querySelector(arguments[0])?.innerText ?? ''", selector)


def open_page(browser, cluster):
    browser.get(cluster.web_access()["urls"][0])
    eventually(lambda: text_of(browser, "#connection") == "live")


def test_the_page_follows_a_deployment_from_start_to_traffic(browser, harness):
    open_page(browser, harness.cluster)
    assert "2 of 2 nodes online" in text_of(browser, "#summary")
    assert "available" in text_of(browser, "#nodes")
    assert "token" not in browser.current_url
    harness.run("-d", "-e", "FAKE_START_DELAY=600")
    eventually(lambda: "loading" in text_of(browser, ".ranks") and "starting" in text_of(browser, ".steps"))
    harness.run()
    eventually(lambda: harness.complete() and text_of(browser, "figure b") not in ("", "0", "\N{EN DASH}"))
    eventually(lambda: "L" in browser.execute_script("return document.querySelector('.trace').getAttribute('d')"))
    assert "serves at" in text_of(browser, "#events")
    loaded = browser.execute_script("return performance.getEntriesByType('resource').map(it => it.name)")
    assert {urlsplit(url).path for url in loaded} == {"/status.json"}
    # Chromium drops a request when another test's cluster adds an interface to this machine.
    messages = [it["message"] for it in browser.get_log("browser")]
    assert [it for it in messages if "401" not in it and "ERR_NETWORK_CHANGED" not in it] == []

    harness.cluster.kill_controller()
    eventually(lambda: "does not answer" in text_of(browser, "#connection"))
    harness.cluster.start_controller()
    eventually(lambda: text_of(browser, "#connection") == "live")


def test_markup_is_shown_as_text(browser, harness):
    # The mod's name ends up in the reason, and its output in the last lines.
    name = "<b id=injected><img src=x onerror=alert(1)>"
    mod = harness.mod(name, "cat markup; exit 1")
    Path(mod, "markup").write_text(MARKUP + "\n")
    harness.run("--apply-mod", mod, "-o", "model=<i>model", check=False)
    open_page(browser, harness.cluster)
    assert name in text_of(browser, ".reason")
    assert name in text_of(browser, "#events")
    assert MARKUP in text_of(browser, ".note pre")
    assert "<i>model" in text_of(browser, ".head")
    assert browser.execute_script("return document.querySelectorAll('#injected, main img, main script').length") == 0
    assert browser.title == "sparkd"


def test_a_page_of_a_named_origin_can_call_the_gateway(browser, cluster, gateway):
    call = """
        const [url, key, done] = arguments;
        fetch(url, {headers: {Authorization: "Bearer " + key}}).then(it => done(it.status), () => done("blocked"));
    """
    origin = f"http://{cluster.web_access()['address']}"
    url = f"http://{gateway.address}/v1/models"
    browser.execute_cdp_cmd("Page.setBypassCSP", {"enabled": True})  # The status page itself may call nothing else.
    browser.get(origin)
    assert browser.execute_async_script(call, url, gateway.key) == "blocked"
    cluster.sparkd("config", "set", "cors_origins", f"app://notes, {origin}/")
    try:
        assert [browser.execute_async_script(call, url, it) for it in (gateway.key, "wrong")] == [200, 401]
    finally:
        cluster.sparkd("config", "unset", "cors_origins")


def test_the_page_asks_for_the_token(browser, cluster):
    if not cluster.mode.has_namespaces:
        pytest.skip("needs an address beyond loopback, and so network namespaces")
    access = cluster.web_access()
    browser.get(f"http://{access['address']}/")
    eventually(lambda: text_of(browser, "#connection") == "locked")
    field = browser.find_element("id", "token")
    for token, state in (("wrong ü\n", "wrong token"), (access["token"] + "\n", "live")):
        field.clear()
        field.send_keys(token)
        eventually(lambda state=state: text_of(browser, "#connection") == state)
    browser.refresh()
    eventually(lambda: "spark-1" in text_of(browser, "#nodes"))


def test_the_page_fits_a_desk_and_a_phone_in_light_and_dark(browser, harness):
    harness.run("--name", "broken-" + "long" * 20, "-e", "FAKE_EXIT_AT_START=1:3", check=False)
    harness.run()
    open_page(browser, harness.cluster)
    eventually(lambda: harness.complete() and text_of(browser, "figure b"))
    screenshots = ROOT / "build/screenshots"
    screenshots.mkdir(exist_ok=True)
    for device, width, height in (("desk", 1200, 1100), ("phone", 360, 1900)):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": device == "phone"}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        for scheme in ("light", "dark"):
            wish = [{"name": "prefers-color-scheme", "value": scheme}]
            browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": wish})
            red = browser.execute_script("return +getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]")
            assert (red > 128) == (scheme == "light")
            assert browser.execute_script("return document.documentElement.scrollWidth") <= width
            browser.save_screenshot(str(screenshots / f"{device}-{scheme}.png"))
