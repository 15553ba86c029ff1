import pytest
from mcp import types

from shunter.engine.tools.mcp_results import complaint_of


@pytest.mark.parametrize(("text", "said"), [("locked", "locked"), (" ", '{"code":7}'), (None, '{"code":7}')])
def test_an_error_says_its_text_or_else_its_structured_content(text, said):
    content = [] if text is None else [types.TextContent(type="text", text=text)]
    result = types.CallToolResult(content=content, structured_content={"code": 7}, is_error=True)
    assert complaint_of(result) == said
