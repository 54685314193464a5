#include "tir/lexer.h"

#include <algorithm>
#include <array>

#include "support/containers.h"
#include "support/error.h"

namespace heddle::tir {
namespace {

constexpr auto two_letter_symbols = std::to_array<std::string_view>(
    {"->", "<-", "<=", "==", "!=", "&&", "||", "//", "..", ">=", "+=", "-=", "*="});

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool starts_word(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }

}  // namespace

void Lexer::advance() {
  const auto at = [&](size_t i) { return i < text_.size() ? text_[i] : '\0'; };
  const auto skip = [&](auto matches) {
    while (end_ < text_.size() && matches(text_[end_])) ++end_;
  };
  const auto is_space = [](char c) { return c == ' ' || c == '\n' || c == '\t' || c == '\r'; };
  for (skip(is_space); at(end_) == '#'; skip(is_space)) skip([](char c) { return c != '\n'; });

  start_ = end_;
  if (starts_word(at(end_))) {
    skip([](char c) { return starts_word(c) || is_digit(c); });
  } else if (is_digit(at(end_))) {
    skip(is_digit);
    if (at(end_) == '.' && at(end_ + 1) != '.') ++end_;
    skip(is_digit);
    if (at(end_) == 'e') end_ += at(end_ + 1) == '-' || at(end_ + 1) == '+' ? 2 : 1;
    skip(is_digit);
  } else if (end_ < text_.size()) {
    end_ += contains(two_letter_symbols, text_.substr(end_, 2)) ? 2 : 1;
    skip([](char c) { return (c & 0xC0) == 0x80; });  // An error quotes the whole of a UTF-8 character.
  }
}

std::string_view Lexer::take() {
  const std::string_view token = peek();
  advance();
  return token;
}

bool Lexer::accept(std::string_view token) {
  if (peek() != token) return false;
  advance();
  return true;
}

void Lexer::expect(std::string_view token) {
  if (!accept(token)) reject(token.empty() ? "expected the end" : fmt::format("expected \"{}\"", token));
}

std::string Lexer::word() {
  if (peek().empty() || !starts_word(peek()[0])) reject("expected a name");
  return std::string(take());
}

std::string Lexer::position() const {
  const std::string_view before = text_.substr(0, start_);
  const size_t column = start_ - (before.rfind('\n') + 1) + 1;
  return fmt::format("line {}, column {}", std::ranges::count(before, '\n') + 1, column);
}

void Lexer::reject(std::string_view problem) const {
  fail("{}, at {}: {}", position(), peek().empty() ? "the end" : fmt::format("\"{}\"", peek()), problem);
}

}  // namespace heddle::tir
