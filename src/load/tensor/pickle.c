#include "load/tensor/pickle.h"

#include <string.h>

/* Named as in Python's pickletools. */
enum opcode {
    OP_MARK = '(',
    OP_EMPTY_TUPLE = ')',
    OP_STOP = '.',
    OP_BININT = 'J',
    OP_BININT1 = 'K',
    OP_BININT2 = 'M',
    OP_NONE = 'N',
    OP_BINPERSID = 'Q',
    OP_REDUCE = 'R',
    OP_BINUNICODE = 'X',
    OP_EMPTY_LIST = ']',
    OP_GLOBAL = 'c',
    OP_BINGET = 'h',
    OP_BINPUT = 'q',
    OP_TUPLE = 't',
    OP_EMPTY_DICT = '}',
    OP_PROTO = 0x80,
    OP_TUPLE1 = 0x85,
    OP_TUPLE2 = 0x86,
    OP_TUPLE3 = 0x87,
    OP_NEWTRUE = 0x88,
    OP_NEWFALSE = 0x89,
    OP_LONG1 = 0x8a,
    OP_SHORT_BINUNICODE = 0x8c,
    OP_STACK_GLOBAL = 0x93,
    OP_MEMOIZE = 0x94,
    OP_FRAME = 0x95,
};

/* Each step returns false when the pickle is malformed or too large. */

static bool push(struct pickle *pickle, const struct pickle_value *value)
{
    if (pickle->depth == PICKLE_MAX_VALUES)
        return false;
    pickle->stack[pickle->depth++] = value;
    return true;
}

static bool push_new(struct pickle *pickle, struct pickle_value value)
{
    if (pickle->value_count == PICKLE_MAX_VALUES)
        return false;
    pickle->values[pickle->value_count] = value;
    return push(pickle, &pickle->values[pickle->value_count++]);
}

static bool push_number(struct pickle *pickle, int64_t number)
{
    return push_new(pickle, (struct pickle_value){.kind = PICKLE_NUMBER, .number = number});
}

/* Only what can be a size: not negative, and within 63 bits. */
static bool push_long(struct pickle *pickle, struct cursor *input)
{
    unsigned bytes = cursor_u8(input), last = 0;
    uint64_t number = 0;
    if (bytes > sizeof number)
        return false;
    for (unsigned i = 0; i < bytes; i++) {
        last = cursor_u8(input);
        number |= (uint64_t)last << 8 * i;
    }
    return last < 0x80 && push_number(pickle, (int64_t)number);
}

static bool push_text(struct pickle *pickle, struct cursor *input, size_t bytes)
{
    const char *text = (const char *)cursor_bytes(input, bytes);
    return text &&
           push_new(pickle, (struct pickle_value){PICKLE_TEXT, .text = text, .count = bytes});
}

static bool push_line(struct pickle *pickle, struct cursor *input)
{
    const uint8_t *end = input->left ? memchr(input->at, '\n', input->left) : NULL;
    return end && push_text(pickle, input, end - input->at) && cursor_u8(input);
}

/* Replaces the top `count` values by one that has them as its children. */
static bool fold(struct pickle *pickle, enum pickle_kind kind, size_t count)
{
    if (count > pickle->depth || count > PICKLE_MAX_VALUES - pickle->child_count)
        return false;
    const struct pickle_value **children = pickle->children + pickle->child_count;
    pickle->child_count += count;
    pickle->depth -= count;
    memcpy(children, pickle->stack + pickle->depth, count * sizeof *children);
    return push_new(pickle, (struct pickle_value){kind, .children = children, .count = count});
}

static bool fold_to_mark(struct pickle *pickle)
{
    size_t above = pickle->depth;
    while (above > 0 && pickle->stack[above - 1]->kind != PICKLE_MARK)
        above--;
    if (above == 0 || !fold(pickle, PICKLE_TUPLE, pickle->depth - above))
        return false;
    pickle->stack[above - 1] = pickle->stack[above];
    pickle->depth--;
    return true;
}

/* Python numbers its memo in order. */
static bool remember(struct pickle *pickle, size_t index)
{
    if (!pickle->depth || index != pickle->memo_count || index == PICKLE_MAX_VALUES)
        return false;
    pickle->memo[pickle->memo_count++] = pickle->stack[pickle->depth - 1];
    return true;
}

static bool recall(struct pickle *pickle, size_t index)
{
    return index < pickle->memo_count && push(pickle, pickle->memo[index]);
}

static bool step(struct pickle *pickle, uint8_t opcode, struct cursor *input)
{
    switch (opcode) {
    case OP_PROTO:
    case OP_FRAME:
        return cursor_bytes(input, opcode == OP_PROTO ? 1 : 8) != NULL;
    case OP_NONE:
    case OP_NEWTRUE:
    case OP_NEWFALSE:
        return push_new(pickle, (struct pickle_value){PICKLE_CONSTANT});
    case OP_MARK:
        return push_new(pickle, (struct pickle_value){PICKLE_MARK});
    case OP_BININT1:
        return push_number(pickle, cursor_u8(input));
    case OP_BININT2:
        return push_number(pickle, cursor_u16(input));
    case OP_BININT:
        return push_number(pickle, (int32_t)cursor_u32(input));
    case OP_LONG1:
        return push_long(pickle, input);
    case OP_SHORT_BINUNICODE:
        return push_text(pickle, input, cursor_u8(input));
    case OP_BINUNICODE:
        return push_text(pickle, input, cursor_u32(input));
    case OP_EMPTY_TUPLE:
        return fold(pickle, PICKLE_TUPLE, 0);
    case OP_TUPLE1:
    case OP_TUPLE2:
    case OP_TUPLE3:
        return fold(pickle, PICKLE_TUPLE, 1 + opcode - OP_TUPLE1);
    case OP_TUPLE:
        return fold_to_mark(pickle);
    case OP_GLOBAL:
        for (int line = 0; line < 2; line++)
            if (!push_line(pickle, input))
                return false;
        return fold(pickle, PICKLE_GLOBAL, 2);
    case OP_STACK_GLOBAL:
        return fold(pickle, PICKLE_GLOBAL, 2);
    case OP_REDUCE:
        return fold(pickle, PICKLE_CALL, 2);
    case OP_BINPERSID:
        return fold(pickle, PICKLE_PERSISTENT, 1);
    case OP_BINPUT:
        return remember(pickle, cursor_u8(input));
    case OP_MEMOIZE:
        return remember(pickle, pickle->memo_count);
    case OP_BINGET:
        return recall(pickle, cursor_u8(input));
    default:
        return false;
    }
}

int pickle_parse(struct pickle *pickle, struct cursor input, const struct pickle_value **root,
                 struct error *err)
{
    pickle->value_count = pickle->child_count = pickle->depth = pickle->memo_count = 0;
    for (;;) {
        uint8_t opcode = cursor_u8(&input);
        if (opcode == OP_STOP && pickle->depth == 1) {
            *root = pickle->stack[0];
            return 0;
        }
        if (opcode == OP_EMPTY_DICT || opcode == OP_EMPTY_LIST)
            return error_set(err, ERR_UNSUPPORTED, "it holds a %s",
                             opcode == OP_EMPTY_DICT ? "dict" : "list");
        if (!step(pickle, opcode, &input) || input.failed)
            return error_set(err, ERR_UNSUPPORTED, "its pickle is refused at opcode 0x%02x",
                             opcode);
    }
}

bool pickle_is_text(const struct pickle_value *value, const char *text)
{
    return value->kind == PICKLE_TEXT && value->count == strlen(text) &&
           memcmp(value->text, text, value->count) == 0;
}

bool pickle_is_global(const struct pickle_value *value, const char *module, const char *name)
{
    return value->kind == PICKLE_GLOBAL && pickle_is_text(value->children[0], module) &&
           pickle_is_text(value->children[1], name);
}
