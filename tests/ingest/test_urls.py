import pytest

from datafactory.urls import display_names, host_of, public_url, redact, url_key


@pytest.mark.parametrize(
    ("url", "public"),
    [
        ("https://ada:p@ss@h.test/a.mp4", "https://h.test/a.mp4"),
        ("https://ada:pa/s#s@h.test/a.mp4", "https://h.test/a.mp4"),
        ("https://ghp_token@h.test/a.mp4", "https://h.test/a.mp4"),
        (
            "https://h.test/a?apiKey=1&id=2&sig=3#access_token=4",
            "https://h.test/a?apiKey=***&id=2&sig=***#access_token=***",
        ),
        (
            "https://h.test/a?X-Amz-Signature=1&X-Amz-Date=2",
            "https://h.test/a?X-Amz-Signature=***&X-Amz-Date=2",
        ),
        ("https://h.test/a?next=https%3A%2F%2Fb.test%2F%3Ftoken%3D1", "https://h.test/a?next=***"),
        ("https://h.test/token/9f8e7d6c5b4a39281706f5e4/a.mp4", "https://h.test/token/***/a.mp4"),
        ("https://h.test/exp=17~hmac=9f8e7d6c5b4a39281706f5e4/a.mp4", "https://h.test/exp=17~hmac=***/a.mp4"),
        (
            "https://h.test/file/bot12:AAH9f8e7d6c5b4a39281706f5e4/a.mp4",
            "https://h.test/file/bot12:***/a.mp4",
        ),
        ("https://h.test/eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2ln/a.mp4", "https://h.test/***/a.mp4"),
    ],
)
def test_secrets_are_taken_out_of_a_url(url, public):
    assert public_url(url) == public_url(public) == public
    assert redact(f"cannot get {url}") == f"cannot get {public}"
    assert host_of(url) == "h.test"


@pytest.mark.parametrize(
    "url",
    [
        "https://h.test/watch?v=E07rTPgIvn0&list=PL1&t=5&author=ada&keyword=cat",
        "https://h.test:8443/@channel/videos",
        "https://h.test/key/frames_of_the_morning_walk/9f8e7d6c5b4a39281706f5e4/a.mp4",
        "https://h.test/signature/recording-2024-01-05-0001.mp4",
        "http://[::1]:80/a@2x.png",
    ],
)
def test_ordinary_urls_are_shown_as_they_are(url):
    assert public_url(url) == url


def test_a_secret_is_masked_also_where_a_message_quotes_it_alone():
    assert redact("bad id a+b/cd", "https://h.test/?token=a%2Bb%2Fcd") == "bad id ***"


def test_a_renewed_password_or_signature_is_the_same_url_and_any_other_change_is_not():
    assert url_key("https://u:old@h.test/a") == url_key("https://u:new@h.test/a")
    signed = "https://h.test/a?versionId={}&X-Amz-Date={}&X-Amz-Signature={}"
    assert (
        url_key(signed.format(1, 2, 3)) == url_key(signed.format(1, 4, 5)) != url_key(signed.format(2, 2, 3))
    )
    assert url_key("https://h.test/get?key=one") != url_key("https://h.test/get?key=two")


@pytest.mark.parametrize(
    "template",
    [
        "https://ada:{shared}@h.test/a?key={own}",
        "https://h.test/a?code={own}&api_key={shared}",
        "https://h.test/a?key={own}&X-Amz-Signature={shared}",
        "https://h.test/token/9f8e7d6c5b4a39281706f5e4{own}/a.mp4?sig={shared}",
        "https://{own}:{shared}@h.test/a",
        "https://h.test/a?key={own}&sig={shared}{own}",
        "https://h.test/a?token={own}",
    ],
)
def test_urls_that_differ_in_a_hidden_value_have_names_that_outlast_a_new_credential(template):
    def named(shared, *owns):
        urls = [template.format(own=own, shared=shared) for own in owns]
        return list(map(display_names(urls).get, urls))

    one, two = named("hush", "one", "two")
    assert one != two and public_url(one) == one
    assert not any(word in one + two for word in ("hush", "one", "two"))
    assert named("renewed", "three", "two", "one")[1:] == [two, one]
    assert named("hush", "one") == [one.partition("#")[0]]
