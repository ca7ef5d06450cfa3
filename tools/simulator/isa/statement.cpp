#include "tools/simulator/isa/statement.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "tools/simulator/isa/small_floats.h"
#include "tools/simulator/machine/address_space.h"
#include "tools/simulator/support/words.h"

namespace sglk::sim {
namespace {

constexpr u16 kFirstAccumulator = 256;  // a0 follows the last possible v register

struct NamedRegister {
  std::string_view name;
  u16 index;
};

constexpr auto kNamedRegisters = std::to_array<NamedRegister>({
    {"vcc", kVcc},
    {"vcc_lo", kVcc},
    {"vcc_hi", kVcc + 1},
    {"exec", kExec},
    {"exec_lo", kExec},
    {"exec_hi", kExec + 1},
    {"m0", kM0},
    {"src_scc", kScc},
    {"flat_scratch", kFlatScratch},
    {"flat_scratch_lo", kFlatScratch},
    {"flat_scratch_hi", kFlatScratch + 1},
});

bool strip(std::string_view& text, std::string_view prefix, std::string_view suffix = "") {
  if (!text.starts_with(prefix) || !text.ends_with(suffix)) return false;
  text = text.substr(prefix.size(), text.size() - prefix.size() - suffix.size());
  return true;
}

bool is_number(std::string_view text) {
  strip(text, "-");
  return !text.empty() && std::isdigit(text[0]);
}

// An inline float constant takes the operand's width; a 32-bit literal is the upper half of an f64.
u64 parse_constant(std::string_view text, Type type) {
  if (text.find('.') != std::string_view::npos) {
    constexpr u64 kInverseTwoPi = 0x3fc45f306dc9c882;
    const bool negative = strip(text, "-");
    f64 value = text == "0.5" ? 0.5 : text[0] - '0';
    if (text.starts_with("0.159")) value = std::bit_cast<f64>(kInverseTwoPi);
    if (negative) value = -value;
    if (type == Type::kF16 || type == Type::kF16Bits) return encode<kHalf>(static_cast<f32>(value));
    return is_wide(type) ? bits_of(value) : bits_of(static_cast<f32>(value));
  }
  const u64 value = parse_integer(text);
  const bool is_literal = text.starts_with("0x") && value >> 32 == 0;
  if (is_literal && type == Type::kF64) return value << 32;
  if (is_literal && type == Type::kI64) return static_cast<i32>(value);
  return value;
}

// "v7" or "v[4:7]", after the letter.
bool parse_range(std::string_view text, Operand& operand) {
  strip(text, "[", "]");
  if (!is_number(text)) return false;
  const auto ends = words(text, ':');
  operand.index = parse_integer(ends.front());
  operand.registers = parse_integer(ends.back()) - operand.index + 1;
  return true;
}

}  // namespace

i64 parse_integer(std::string_view text) {
  std::string_view digits = text;
  const bool negative = strip(digits, "-");
  const int radix = strip(digits, "0x") ? 16 : 10;
  u64 value = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value, radix);
  if (error != std::errc{} || end != digits.end()) fail(Status::kInvalidImage, {"unreadable number ", text});
  return static_cast<i64>(negative ? -value : value);
}

Statement::Statement(std::string_view text, const AssemblyLine& line, FunctionCode& code)
    : line_(line), code_(code) {
  bool operand_may_follow = true;
  for (size_t start = 0, end = 0; start < text.size(); start = end + 1) {
    bool has_value = false;
    int depth = 0;
    for (end = start; end < text.size() && (depth > 0 || text[end] != ' '); ++end) {
      depth += (text[end] == '[' || text[end] == '(') - (text[end] == ']' || text[end] == ')');
      has_value |= depth == 0 && text[end] == ':';
    }
    std::string_view token = text.substr(start, end - start);
    if (token.empty()) continue;
    if (mnemonic_.empty()) {
      mnemonic_ = token;
      continue;
    }
    const bool has_comma = strip(token, "", ",");
    (operand_may_follow && !has_value ? operands_ : modifiers_).push_back(token);
    operand_may_follow = has_comma;
  }
  is_sdwa_ = strip(mnemonic_, "", "_sdwa");
  for (const std::string_view encoding : {"_dpp", "_e64", "_e32"}) strip(mnemonic_, "", encoding);
}

std::string_view Statement::take_text() {
  if (operands_left() == 0) reject({"operand count"});
  return operands_[next_operand_++];
}

WrittenOperand Statement::take_written(Type type) {
  std::string_view text = take_text();
  WrittenOperand written;
  written.negated = strip(text, "neg(", ")") || (!is_number(text) && strip(text, "-"));
  written.absolute = strip(text, "|", "|") || strip(text, "abs(", ")");
  written.sign_extended = strip(text, "sext(", ")");
  written.high_half = strip(text, "", ".h");
  strip(text, "", ".l");
  written.operand = parse_operand(text, type);
  return written;
}

Operand Statement::parse_operand(std::string_view text, Type type) {
  Operand operand;
  operand.type = type;
  strip(text, "lit(", ")");
  if (text == "off") return operand;

  operand.kind = Operand::kConstant;
  if (text == "null") return operand;
  if (is_number(text) || text == "src_shared_base" || text == "src_private_base") {
    const u64 aperture = text == "src_shared_base" ? kLdsAperture : kPrivateAperture;
    operand.constant = is_number(text) ? parse_constant(text, type) : aperture;
    return operand;
  }

  operand.kind = Operand::kScalar;
  const auto* named = std::ranges::find(kNamedRegisters, text, &NamedRegister::name);
  if (named != kNamedRegisters.end()) {
    operand.index = named->index;
  } else if (text.starts_with("ttmp") && parse_range(text.substr(4), operand)) {
    operand.index += kTrapTemporaries;
  } else if ((text[0] == 'v' || text[0] == 'a') && parse_range(text.substr(1), operand)) {
    operand.kind = Operand::kVector;
    if (text[0] == 'a') operand.index += kFirstAccumulator;
    code_.vector_registers = std::max<u32>(code_.vector_registers, operand.index + operand.registers);
  } else if (text[0] != 's' || !parse_range(text.substr(1), operand)) {
    reject({"operand ", text});
  }
  return operand;
}

Operand Statement::take_source(Type type) {
  return parse_operand(take_text(), type);
}

Operand Statement::take_vector() {
  const Operand operand = take_source();
  if (operand.kind != Operand::kVector) reject({"operand where a vector register was expected"});
  return operand;
}

Operand Statement::take_scalar_result(Type type) {
  Operand operand = take_source(type);
  if (operand.kind == Operand::kConstant) operand.index = kDiscarded;
  if (operand.kind == Operand::kVector) reject({"operand where a scalar register was expected"});
  operand.kind = Operand::kScalar;
  return operand;
}

std::optional<std::string_view> Statement::take_modifier(std::string_view name) {
  for (auto modifier = modifiers_.begin(); modifier != modifiers_.end(); ++modifier) {
    std::string_view value = *modifier;
    if (!strip(value, name) || !(value.empty() || strip(value, ":"))) continue;
    modifiers_.erase(modifier);
    return value;
  }
  return std::nullopt;
}

i64 Statement::take_number(std::string_view name, i64 otherwise) {
  const auto value = take_modifier(name);
  return value ? parse_integer(*value) : otherwise;
}

u32 Statement::take_mask(std::string_view name, u32 otherwise) {
  auto list = take_modifier(name);
  if (!list) return otherwise;
  strip(*list, "[", "]");
  u32 mask = 0;
  for (int bit = 0; const std::string_view item : words(*list, ',')) mask |= parse_integer(item) << bit++;
  return mask;
}

void Statement::ignore_rest() {
  next_operand_ = operands_.size();
  modifiers_.clear();
}

void Statement::expect_consumed() const {
  if (operands_left() != 0) reject({"operand count"});
  if (modifiers_.empty()) return;
  std::string names;
  for (const std::string_view modifier : modifiers_) names.append(" ").append(words(modifier, ':').front());
  reject({"modifier", names});
}

Instruction& Statement::emit(Execute execute) {
  Instruction& instruction = code_.instructions.emplace_back();
  instruction.execute = execute;
  return instruction;
}

void Statement::reject(std::initializer_list<Text> what) const {
  fail(Status::kInvalidImage, {mnemonic_, ": unknown ", concat(what)});
}

}  // namespace sglk::sim
