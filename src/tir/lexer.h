#pragma once

#include <string>
#include <string_view>

namespace heddle::tir {

/// Splits IR text into words, numbers and symbols. `#` starts a comment.
class Lexer {
 public:
  explicit Lexer(std::string_view text) : text_(text) { advance(); }

  /// The next token, or an empty one at the end.
  std::string_view peek() const { return text_.substr(start_, end_ - start_); }
  std::string_view take();
  bool accept(std::string_view token);
  void expect(std::string_view token);
  std::string word();

  /// The token after the next.
  std::string_view peek_second() const {
    Lexer ahead = *this;
    ahead.advance();
    return ahead.peek();
  }

  /// The line and column of the next token.
  std::string position() const;
  /// Throws an error that gives that position.
  [[noreturn]] void reject(std::string_view problem) const;

 private:
  void advance();

  std::string_view text_;
  size_t start_ = 0;
  size_t end_ = 0;
};

}  // namespace heddle::tir
