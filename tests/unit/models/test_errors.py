import json

import pytest

from shunter.models.errors import server_error


def meaning(status, **error):
    return server_error("server", status, json.dumps({"error": error}).encode())


@pytest.mark.parametrize(
    "message",
    [
        "This model's maximum context length is 4096 tokens.",
        "prompt is too long: 5000 tokens > 4096 maximum",
        "The input token count (5000) exceeds the maximum number of tokens allowed (4096).",
        "Input is too long for requested model.",
        "Input length (5000 tokens) exceeds the maximum allowed length (4096 tokens).",
        "This model's maximum prompt length is 4096.",
        "Please reduce the length of the messages or completion.",
        "Input tokens exceed the configured limit of 4096 tokens.",
        "Input length 9000 exceeds maximum allowed token size",
        "`inputs` tokens + `max_new_tokens` must be <= 4096.",
    ],
)
@pytest.mark.parametrize("status", [400, 200])
def test_an_overflow_is_known_in_each_servers_words(message, status):
    error = meaning(status, message=message)
    assert error.code == "context_length_exceeded"
    assert not error.blamed


@pytest.mark.parametrize("status", [429, 200])
def test_a_limit_on_tokens_a_minute_is_no_overflow(status):
    assert meaning(status, message="Too many tokens, please wait.").transient


@pytest.mark.parametrize(
    ("error", "blamed"),
    [
        ({"message": "The model `m` does not exist."}, True),
        ({"message": "No such resource.", "code": "DeploymentNotFound"}, True),
        ({"message": "The model `support-7b` does not exist."}, True),
        ({"message": "models/g is not found, or is not supported for generateContent"}, True),
        ({"message": "Not Found"}, False),
        ({"message": "The model does not support embeddings."}, False),
    ],
)
def test_a_404_is_the_backends_fault_only_if_it_is_about_the_model(error, blamed):
    assert meaning(404, **error).blamed is blamed


def test_a_refusal_of_the_callers_own_key_is_not_the_backends_fault():
    assert not server_error("server", 401, b"{}", our_key=False).blamed


def test_an_error_in_a_200_with_no_number_goes_by_its_type():
    assert not meaning(200, message="no", type="invalid_request_error").blamed
    assert meaning(200, message="no", type="server_error").blamed


def test_an_error_about_the_value_of_max_tokens_is_no_refusal_of_the_field():
    assert not meaning(400, message="Unsupported value: max_tokens must be at most 8192").rejects(
        "max_tokens"
    )
