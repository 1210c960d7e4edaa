
#include <cmath>
#include <cstdio>
#include <cstdlib>

namespace RiseLauncher {

// Python's arithmetic on integers of up to 126 bits, and on floats. Where Python would raise, this notes a `problem`.
struct Python {
  const char* problem = nullptr;

  bool require(bool holds, const char* otherwise) {
    if (!holds && !problem) problem = otherwise;
    return holds;
  }
  bool has_room(long double estimate) { return require(fabsl(estimate) < 0x1p126L, "an integer outgrows 126 bits"); }
  bool divides(long double divisor) { return require(divisor != 0, "an argument leads to a division by zero"); }

  Wide fits(Wide a, Wide low, Wide high, const char* message) { return require(low <= a && a <= high, message) * a; }
  Wide exponent(Wide a) { return require(a >= 0, "an array of integers is raised to a negative power") ? a : 0; }
  Wide flag(Wide a, Wide traced) { return require(a == traced, "a bool is not the one that was compiled for") && a; }

  template <class T> T positive(T a) { return a; }
  template <class T> T negative(T a) { return -a; }
  template <class T> T minimum(T a, T b) { return b < a ? b : a; }
  template <class T> T maximum(T a, T b) { return b > a ? b : a; }

  Wide absolute(Wide a) { return a < 0 ? -a : a; }
  Wide add(Wide a, Wide b) { return has_room((long double)(a) + b) ? a + b : 0; }
  Wide subtract(Wide a, Wide b) { return add(a, -b); }
  Wide multiply(Wide a, Wide b) { return has_room((long double)(a) * b) ? a * b : 0; }
  double divide(Wide a, Wide b) {
    if (!divides(b)) return 0;
    return Wide(double(a)) == a && Wide(double(b)) == b ? double(a) / double(b) : double((long double)(a) / b);
  }
  Wide floor_divide(Wide a, Wide b) { return divides(b) ? quotient(a, b) : 0; }
  Wide remainder(Wide a, Wide b) { return divides(b) ? rest(a, b) : 0; }
  Wide whole_power(Wide a, Wide b) {
    Wide result = 1;
    if (!require(b >= 0, "an exponent is negative, and the kernel was compiled for one that is not")) return 0;
    for (b = absolute(a) > 1 || b == 0 ? b : 2 - b % 2; b > 0 && !problem; b--) result = multiply(result, a);
    return result;
  }
  double negative_power(Wide a, Wide b) {
    return require(b < 0, "the kernel was compiled for a negative exponent") ? power(double(a), double(b)) : 0;
  }
  bool shifts(Wide count) { return require(count >= 0, "a shift's count is negative"); }
  Wide left_shift(Wide a, Wide b) { return shifts(b) && a ? multiply(a, whole_power(2, b)) : 0; }
  Wide right_shift(Wide a, Wide b) { return shifts(b) ? a >> least(b, 127) : 0; }
  Wide bitwise_and(Wide a, Wide b) { return a & b; }
  Wide bitwise_or(Wide a, Wide b) { return a | b; }
  Wide bitwise_xor(Wide a, Wide b) { return a ^ b; }
  Wide invert(Wide a) { return ~a; }
  Wide rint(Wide a) { return a; }
  Wide floor(Wide a) { return a; }
  Wide ceil(Wide a) { return a; }
  Wide trunc(Wide a) { return a; }
  Wide round(Wide a, int decimals) {
    const Wide unit = whole_power(10, most(-decimals, 0)), below = floor_divide(a, unit), twice = 2 * rest(a, unit);
    return multiply(below + (twice > unit || (twice == unit && below % 2)), unit);
  }

  double absolute(double a) { return std::fabs(a); }
  double add(double a, double b) { return a + b; }
  double subtract(double a, double b) { return a - b; }
  // The host's compiler must not fuse this with a later sum.
  double multiply(double a, double b) { const volatile double product = a * b; return product; }
  double divide(double a, double b) { return divides(b) ? a / b : 0; }
  double remainder(double a, double b) {
    const double rest = divides(b) ? std::fmod(a, b) : 0;
    return rest == 0 ? std::copysign(0.0, b) : (rest < 0) != (b < 0) ? rest + b : rest;
  }
  double floor_divide(double a, double b) {
    if (!divides(b)) return 0;
    const double rest = std::fmod(a, b), whole = std::nearbyint((a - rest) / b) - (rest != 0 && (rest < 0) != (b < 0));
    return whole == 0 ? std::copysign(0.0, a / b) : whole;
  }
  double power(double a, double b) {
    const double result = std::pow(a, b);
    require(std::isfinite(result) || !std::isfinite(a) || !std::isfinite(b), "a power is not a finite real number");
    return result;
  }
  Wide trunc(double a) { return has_room(a) ? Wide(a) : 0; }
  Wide rint(double a) { return trunc(std::nearbyint(a)); }
  Wide floor(double a) { return trunc(std::floor(a)); }
  Wide ceil(double a) { return trunc(std::ceil(a)); }
  double round(double a, int decimals) {
    if (decimals < 0) return double(nearbyintl(a / powl(10, -decimals)) * powl(10, -decimals));
    char digits[700];
    snprintf(digits, sizeof digits, "%.*f", decimals < 330 ? decimals : 330, a);
    return strtod(digits, nullptr);
  }
};

}  // namespace RiseLauncher
