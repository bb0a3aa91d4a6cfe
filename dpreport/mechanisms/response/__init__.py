"""The mechanisms of the `response` experiment."""

from dpreport.mechanisms.response.base import Bits, Correction, Redraw, Response
from dpreport.mechanisms.response.k_ary import KAry
from dpreport.mechanisms.response.rappor import Rappor
from dpreport.mechanisms.response.two_coin import TwoCoin
from dpreport.mechanisms.response.two_coin_text import TwoCoinText
from dpreport.mechanisms.response.unary import Unary

RESPONSE: dict[str, Response] = {
    x.name: x for x in (KAry(), TwoCoin(), TwoCoinText(), Unary(), Rappor())
}

# The mechanisms whose output is a table of rows, and so can be exported as records.
ON_ROWS = {name: x for name, x in RESPONSE.items() if isinstance(x, Redraw)}

__all__ = ["ON_ROWS", "RESPONSE", "Bits", "Correction", "KAry", "Redraw", "Response"]
