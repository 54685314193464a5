#pragma once

#include <random>
#include <string>

#include "tir/arrays.h"

/// Hand-written and random procedures in float64, free of races, for the tests of differentiation.
namespace heddle::tir {

/// By name. Integer inputs may hold anything from 0 to 3.
inline const std::vector<std::pair<std::string, std::string>> sample_procedures = {
    {"overwrites", R"(func f(x: f64[4]) -> (y: f64[4]) {
       for i in 4 { y[i] = x[i] }
       for step in 3 { for i in 4 { y[i] = sin(y[i]) * y[(i + 1) % 4] + x[i] } }
       y[0], y[1], y[0] = y[1], y[0] * y[2], y[3] * y[0]
     })"},
    {"recurrence", R"(func f(x: f64[3, 5]) -> (y: f64[3, 5]) {
       parallel for b in 3 {
         for i in 5 { y[b, i] = if_then_else(i > 0, y[b, i - 1], f64(1)) * x[b, i] }
       }
     })"},
    {"changing_control", R"(func f(x: f64[4], k: i64[4]) -> (y: f64[4]) {
       temporary at: i64[]
       at[] = k[0]
       for i in 4 { y[i] = x[i] }
       for i in 4 {
         for j in min(at[], 3) {
           if y[j] > 0 { y[j] = y[at[]] * x[i] } else { y[at[]] = cos(y[j]) }
           at[] = (at[] + k[j]) % 4
         }
       }
     })"},
    {"gather", R"(func f(x: f64[4, 3], k: i64[9]) -> (y: f64[9, 3]) {
       parallel for i in 9 { parallel for j in 3 { y[i, j] = x[k[i], j] * x[0, j] } }
     })"},
    {"scatter_add", R"(func f(m: f64[4], x: f64[70], k: i64[70]) -> (m: f64[4]) {
       parallel for i in 70 { atomic_add m[k[i]], x[i] * x[i] }
     })"},
    {"serial_results", R"(func f(m: f64[4], x: f64[9], k: i64[9]) -> (m: f64[4], y: f64[9]) {
       for i in 9 {
         let old = atomic_add m[k[i]], x[i] * m[0] order acq_rel
         y[i] = sin(old)
       }
     })"},
    {"distinct_results", R"(func f(m: f64[5, 4], x: f64[5, 6], k: i64[6]) -> (m: f64[5, 4], old: f64[5, 6]) {
       parallel for b in 5 { for i in 6 { old[b, i] = atomic_add m[b, k[i]], x[b, i] order seq_cst } }
     })"},
    {"inactive_atomics", R"(func f(x: f64[6], k: i64[6]) -> (y: f64[6], count: i32[4]) {
       temporary most: f64[]
       most[] = 0
       parallel for i in 4 { count[i] = 0 }
       parallel for i in 6 {
         atomic_max most[], f64(k[i])
         atomic_add count[k[i]], 1
       }
       parallel for i in 6 { y[i] = x[i] * most[] / f64(count[k[i]]) }
     })"},
    {"tree_product", R"(func f(x: f64[3, 8]) -> (y: f64[3]) {
       blocks for b in 3 {
         allocate part: f64[8]
         thread_x for t in 8 {
           part[t] = x[b, t]
           barrier
           for step in 3 {
             let half = shift_right(4, step)
             if t < half { part[t] *= part[t + half] }
             barrier
           }
           if t == 0 { y[b] = part[0] }
         }
       }
     })"},
    {"barrier_under_data", R"(func f(x: f64[2, 40], k: i64[2]) -> (y: f64[2, 40]) {
       blocks for b in 2 {
         allocate rounds: i64[]
         allocate row: f64[40]
         rounds[] = k[b] + 1
         thread_x for t in 40 {
           allocate own: f64[]
           own[] = x[b, t]
           for round in min(rounds[], 4) {
             row[t] = own[]
             barrier
             own[] = sin(own[]) * row[39 - t]
             barrier
           }
           y[b, t] = own[]
         }
       }
     })"},
    {"reducing_blocks", R"(func f(x: f64[3, 5]) -> (most: f64[3], sum: f64[3]) {
       for k in 5 { parallel for i in 3 {
         block most(vi in 3 = i, reduce vk in 5 = k) {
           most[vi] <- x[vi, vk]
           merge (a), (b) as (max(a, b)) from (-inf)
         }
       } }
       parallel for ko in 2 { for i in 3 { for ki in 3 {
         block sum(vi in 3 = i, reduce vk in 5 = ko * 3 + ki) where ko * 3 + ki < 5 {
           sum[vi] <- exp(x[vi, vk] - most[vi])
           merge (a), (b) as (a + b) from (0.0)
         }
       } } }
     })"},
};

class RandomProcedure {
 public:
  explicit RandomProcedure(unsigned seed) : random_(seed) {}

  std::string text() {
    std::string body = "parallel for i in 4 { y[i] = x[i] z[i] = w[i] t[i] = x[i] * w[i] j[i] = k[i] }\n";
    for (int nests = 1 + pick(3); nests > 0; --nests) body += nest();
    return "func f(x: f64[4], w: f64[4], k: i64[4]) -> (y: f64[4], z: f64[4]) {\n"
           "temporary t: f64[4] temporary j: i64[4]\n" +
           body + "}";
  }

 private:
  using Texts = std::vector<std::string>;

  /// What the statements at one place may touch.
  struct Scope {
    Texts vars;
    Texts readable = {"x", "w", "y", "z", "t"};
    Texts writable = {"y", "z", "t"};  ///< At any index.
    Texts own;                         ///< Elements that no other thread touches.
    Texts summed;                      ///< Buffers that threads only add to.
    int depth = 0;
  };

  int pick(size_t count) { return static_cast<int>(random_() % count); }
  std::string pick(const Texts& choices) { return choices[pick(choices.size())]; }
  std::string fresh(const char* prefix) { return prefix + std::to_string(names_++); }

  std::string index(const Scope& scope) {
    const std::string plain = scope.vars.empty() ? std::to_string(pick(4)) : pick(scope.vars);
    return pick(
        {plain, plain, "3 - " + plain, "(" + plain + " + 1) % 4", "k[" + plain + "]", "j[" + plain + "]"});
  }

  std::string element(const Scope& scope, const Texts& buffers) {
    if (buffers.empty() || (!scope.own.empty() && pick(2) == 0)) return pick(scope.own);
    const std::string buffer = pick(buffers);
    return buffer + "[" + index(scope) + "]";
  }

  std::string value(const Scope& scope, int depth = 2) {
    if (depth == 0) return element(scope, scope.readable);
    const std::string a = value(scope, pick(depth));
    const std::string b = value(scope, pick(depth));
    const std::string test = condition(scope);
    return pick({fmt::format("sin({} * {})", a, b), fmt::format("({} - {}) * 0.6", a, b), "tanh(" + a + ")",
                 fmt::format("if_then_else({}, {}, cos({}))", test, a, b),
                 fmt::format("select({}, {}, 0.5)", test, b)});
  }

  std::string condition(const Scope& scope) {
    return pick(2) == 0 ? index(scope) + " < 2" : element(scope, scope.readable) + " > 0.123";
  }

  std::string statements(Scope scope) {
    ++scope.depth;
    std::string text;
    for (int count = 1 + pick(2); count > 0; --count) text += statement(scope) + "\n";
    return text;
  }

  std::string statement(Scope scope) {
    const std::string target = element(scope, scope.writable);
    const std::string other = element(scope, scope.writable);
    const std::string first = value(scope);
    const std::string second = value(scope, 1);
    const std::string place = index(scope);
    switch (pick(scope.depth < 3 ? 10 : 6)) {
      case 0: return fmt::format("{}, {} = {}, {}", target, other, first, second);
      case 1: return fmt::format("{} = atomic_add {}, {}", other, target, first);
      case 2:
        if (scope.summed.empty()) return fmt::format("j[{0}] = (j[{0}] + 1) % 4", place);
        return fmt::format("atomic_add {}[{}], {}", pick(scope.summed), place, first);
      case 3: return target + " += " + first;
      case 6: {
        const std::string test = condition(scope);
        const std::string taken = statements(scope);
        return fmt::format("if {} {{\n{}}} else {{\n{}}}", test, taken, statements(scope));
      }
      case 7:
      case 8: {
        const std::string extent = pick({"2", "3", "min(" + place + ", 3)"});
        scope.vars.push_back(fresh("i"));
        return fmt::format("for {} in {} {{\n{}}}", scope.vars.back(), extent, statements(scope));
      }
      case 9: {
        const std::string name = fresh("s");
        scope.own.push_back(name + "[]");
        return fmt::format("allocate {0}: f64[] {{\n{0}[] = {1}\n{2}{3} += {0}[]\n}}", name, first,
                           statements(scope), target);
      }
      default: return target + " = " + first;
    }
  }

  /// Each thread owns an element of one buffer, adds to a second, and reads the rest.
  std::string phase(const std::string& thread) {
    const Texts buffers{"y", "z", "t", "y", "z"};
    const int owned = pick(3);
    const std::string at = pick({thread, "3 - " + thread});
    return statements({.vars = {thread},
                       .readable = {"x", "w", buffers[owned + 1]},
                       .writable = {},
                       .own = {buffers[owned] + "[" + at + "]"},
                       .summed = {buffers[owned + 2]}});
  }

  std::string nest() {
    const int kind = pick(3);
    if (kind == 0) return statements({});
    const std::string first = phase("p");
    if (kind == 1) return "parallel for p in 4 {\n" + first + "}\n";
    return fmt::format(
        "blocks for b in 1 {{ thread_x for p in 4 {{ for r in {} {{\n{}barrier\n{}barrier\n}} }} }}\n",
        1 + names_ % 2, first, phase("p"));
  }

  std::mt19937 random_;
  int names_ = 0;
};

/// Floats from -2 to 2, and integers from 0 to 3.
inline std::vector<Array> inputs_for_procedure(const Func& func) {
  const std::vector<Array> inputs = random_inputs(func, {}, true);
  for (const Array& input : inputs) {
    for (int64_t i = 0; is_int(input.dtype()) && i < input.size(); ++i)
      write_int(input, i, read_int(input, i) & 3);
  }
  return inputs;
}

inline std::vector<size_t> float_positions(const std::vector<Buffer>& buffers) {
  std::vector<size_t> positions;
  for (size_t i = 0; i < buffers.size(); ++i) {
    if (is_float(buffers[i].dtype())) positions.push_back(i);
  }
  return positions;
}

}  // namespace heddle::tir
