"""Playwright helpers for the dashboard. The browser resolves no host except 127.0.0.1."""

import re
import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

CHROMIUM_PATH = shutil.which("chromium") or shutil.which("chromium-browser")
LOOPBACK_ONLY_FLAG = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
PHONE_OPTIONS = {"viewport": {"width": 390, "height": 844}, "has_touch": True, "is_mobile": True}


@contextmanager
def launch_chromium():
    """Yield a headless Chromium browser."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=CHROMIUM_PATH, args=[LOOPBACK_ONLY_FLAG]
        )
        expect.set_options(timeout=30_000)
        yield browser
        browser.close()


@contextmanager
def open_dashboard(browser, server, **context_options):
    """Yield a signed-in page that records its `console_messages` and `requested_urls`."""
    default_options = {"viewport": {"width": 1280, "height": 800}}
    context = browser.new_context(**default_options | context_options)
    page = context.new_page()
    page.console_messages = []
    page.requested_urls = []

    def record_message(message):
        # A correction can delete an event before the page has requested its thumbnail.
        if not ("404" in message.text and message.location["url"].endswith("/picture")):
            page.console_messages.append(message.text)

    page.on("console", record_message)
    page.on("pageerror", lambda error: page.console_messages.append(str(error)))
    page.on("request", lambda request: page.requested_urls.append(request.url))
    page.goto(f"{server.url}/#token={server.token}")
    try:
        yield page
    finally:
        context.close()


def ignore_failed_requests(page, pattern):
    """Drop the console messages about failed requests that match the regular expression."""
    page.console_messages[:] = [
        message
        for message in page.console_messages
        if not re.match(f"Failed to load resource.*({pattern})", message)
    ]


def get_button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def get_region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def download_file(page, button_name, path):
    """Click a download button, save the file to `path`, and return `path`."""
    with page.expect_download() as download:
        get_button(page, button_name).click()
    download.value.save_as(path)
    return path


def open_editor(page, file_name):
    """Open a file of the media root in the job editor, and wait for its first frame."""
    page.get_by_role("link", name="New job").click()
    get_region(page, "A recording on the server").get_by_role("button", name=file_name).click()
    wait_for_frame(page, 0)


def wait_for_frame(page, frame_index):
    """Wait until the page shows the frame `frame_index`, and is loading no other."""
    expect(page.locator(f'.frame[data-frame="{frame_index}"][aria-busy="false"]')).to_be_visible()


def start_job(page):
    """Click Start, and return the id of the new job."""
    get_button(page, "Start").click()
    page.wait_for_url(re.compile(r"#/jobs/\w+$"))
    return page.url.rpartition("/")[2]


def get_display_scale(page, frame_size):
    """Return the screen pixels per source pixel of the drawable frame, of (width, height)."""
    frame_width, _ = frame_size
    return page.get_by_role("application").bounding_box()["width"] / frame_width


def convert_to_screen_point(page, frame_size, point):
    """Return the screen coordinates of `point`, which is in source pixels."""
    bounds = page.get_by_role("application").bounding_box()
    scale = get_display_scale(page, frame_size)
    x, y = point
    return bounds["x"] + x * scale, bounds["y"] + y * scale


def drag_mouse(page, frame_size, start_point, end_point):
    """Drag between two points that are in source pixels."""
    screen_start = convert_to_screen_point(page, frame_size, start_point)
    screen_end = convert_to_screen_point(page, frame_size, end_point)
    page.mouse.move(*screen_start)
    page.mouse.down()
    page.mouse.move(*screen_end, steps=4)
    page.mouse.up()


def drag_box(page, frame_size, box):
    """Drag from the top-left corner of `box` to its bottom-right corner."""
    drag_mouse(page, frame_size, (box.x, box.y), (box.x + box.w, box.y + box.h))


def click_points(page, frame_size, points):
    """Click each of `points`, which are in source pixels."""
    for point in points:
        page.mouse.click(*convert_to_screen_point(page, frame_size, point))
