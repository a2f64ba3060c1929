"""The page of named tokens, in Chromium."""

from playwright.sync_api import expect

from tests.helpers.browser import get_button, get_region


def test_a_token_is_created_shown_once_and_revoked(page, server):
    page.get_by_role("link", name="Tokens").click()
    page.get_by_label("Name", exact=True).fill("<i>kiosk</i>")
    get_button(page, "Create token").click()
    secret_field = page.get_by_label("It is not shown again")
    headers = {"Authorization": f"Bearer {secret_field.input_value()}"}
    server.assert_rejected("POST", "/v1/jobs", 403, headers=headers)

    page.reload()
    row = get_region(page, "Named tokens").get_by_role("listitem").filter(has_text="<i>kiosk</i>")
    get_button(row, "Revoke").click()
    expect(secret_field).to_have_count(0)
    get_button(page, "Revoke for good").click()
    expect(row).to_have_count(0)
    server.assert_rejected("GET", "/v1/jobs", 401, headers=headers)
