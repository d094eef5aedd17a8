"""Several notebook outputs on one page."""

from playwright.sync_api import expect

import topoviz

MARKUP = '"></iframe></script><script>top.postMessage("ran", "*")</script><img src=x.png>'


def test_displays_render_offline_and_are_linked_independently(page, tiny_study, tiny_model):
    values = [topoviz.analyze_question(MARKUP, tiny_model()), tiny_study]
    request_urls = []
    page.context.set_offline(True)
    page.on("request", lambda request: request_urls.append(request.url))
    # Chromium suspends the rendering of an iframe that is outside the viewport.
    page.set_viewport_size({"width": 1100, "height": 2400})
    page.set_content("".join(value._repr_html_() for value in values))
    assert page.locator("strong").all_text_contents() == [MARKUP, "Study tiny"]
    frames = [page.frame_locator("iframe").nth(index) for index in range(2)]
    for frame, layer in zip(frames, "34", strict=True):
        frame.locator(".tv-pair .tv-panel").last.locator(".main-svg").first.wait_for()
        frame.get_by_role("slider").first.fill(layer)
    for frame, layer in zip(frames, "34", strict=True):
        expect(frame.locator(".tv-pair .tv-title")).to_contain_text([f"layer {layer}"] * 2)
        assert frame.locator("img").count() == 0
    for frame in page.main_frame.child_frames:  # each iframe grows to fit its document
        frame.wait_for_function(
            "document.documentElement.scrollHeight <= document.documentElement.clientHeight"
        )
    assert [url for url in request_urls if not url.startswith(("blob:", "data:"))] == []
