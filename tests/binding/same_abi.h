// Whether two C functions are called alike: our declarations spell handles as void* and enumerations as int.
#pragma once

#include <cstddef>
#include <type_traits>

template <class A, class B>
constexpr bool passed_alike() {
  if constexpr (std::is_void_v<A> || std::is_void_v<B>) {
    return std::is_same_v<A, B>;
  } else {
    return sizeof(A) == sizeof(B) && std::is_pointer_v<A> == std::is_pointer_v<B> &&
           std::is_floating_point_v<A> == std::is_floating_point_v<B> &&
           std::is_class_v<A> == std::is_class_v<B>;
  }
}

// A result that comes back through a pointer must have the same size too.
template <class Ours, class Theirs>
constexpr bool parameter_alike() {
  using OurTarget = std::remove_cv_t<std::remove_pointer_t<Ours>>;
  using TheirTarget = std::remove_cv_t<std::remove_pointer_t<Theirs>>;
  if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Theirs> && std::is_object_v<OurTarget>) {
    return passed_alike<OurTarget, TheirTarget>();
  } else {
    return passed_alike<Ours, Theirs>();
  }
}

template <class OurResult, class... Ours, class TheirResult, class... Theirs>
constexpr bool same_abi(OurResult (* /*ours*/)(Ours...), TheirResult (* /*theirs*/)(Theirs...)) {
  return passed_alike<OurResult, TheirResult>() && (parameter_alike<Ours, Theirs>() && ...);
}
