"""Loading and splitting of questions from named datasets and user files."""

from topoviz.data.catalog import DATASET_SPECS
from topoviz.data.columns import suggest_columns
from topoviz.data.conversation import NO_CONVERSATION, Conversation, Message
from topoviz.data.datasets import DATASETS, PUBLIC_DATASETS, download, is_available, load_dataset
from topoviz.data.decoding import decode_text
from topoviz.data.export import to_csv
from topoviz.data.files import (
    QUESTION_ONLY,
    read_messages,
    read_question_rows,
    read_questions,
    read_response_rows,
    read_responses,
)
from topoviz.data.headings import CONVERSATION_FIELDS, FIELDS
from topoviz.data.merging import merge_columns
from topoviz.data.question import CLEAR_SUBTYPE, Question, QuestionLike, to_question, to_questions
from topoviz.data.rows import MAX_BYTES, MAX_ROWS, Row
from topoviz.data.sources import load_questions
from topoviz.data.splits import SPLITS, get_duplicate_key
from topoviz.data.tables import read_table

__all__ = [
    "CLEAR_SUBTYPE",
    "CONVERSATION_FIELDS",
    "DATASETS",
    "DATASET_SPECS",
    "FIELDS",
    "MAX_BYTES",
    "MAX_ROWS",
    "NO_CONVERSATION",
    "PUBLIC_DATASETS",
    "QUESTION_ONLY",
    "SPLITS",
    "Conversation",
    "Message",
    "Question",
    "QuestionLike",
    "Row",
    "decode_text",
    "download",
    "get_duplicate_key",
    "is_available",
    "load_dataset",
    "load_questions",
    "merge_columns",
    "read_messages",
    "read_question_rows",
    "read_questions",
    "read_response_rows",
    "read_responses",
    "read_table",
    "suggest_columns",
    "to_csv",
    "to_question",
    "to_questions",
]
