#include "values.hpp"

// NumPy's own interface, since neither DLPack nor the buffer protocol carries strings or the types of ml_dtypes.
#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

#include <array>
#include <memory>

#include "tinfer/error.hpp"

namespace tinfer::python {
namespace {

/// Takes over a new reference from the C interface, where null means that an exception is set.
nb::object checked(void* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(static_cast<PyObject*>(result));
}

PyArrayObject* as_array(nb::handle object) { return reinterpret_cast<PyArrayObject*>(object.ptr()); }

/// A borrowed reference, which lasts as long as the process.
PyArray_Descr* numpy_dtype(DType dtype) {
  static std::array<PyObject*, 256> known{};
  PyObject*& entry = known[static_cast<uint8_t>(dtype)];
  if (entry == nullptr) {
    if (dtype >= DType::bfloat16) nb::module_::import_("ml_dtypes");  // It teaches NumPy these names.
    const nb::str name = to_str(dtype == DType::string ? "object" : to_string(dtype));
    entry = nb::module_::import_("numpy").attr("dtype")(name).release().ptr();
  }
  return reinterpret_cast<PyArray_Descr*>(entry);
}

/// For the functions of NumPy that steal a reference.
PyArray_Descr* new_numpy_dtype(DType dtype) {
  PyArray_Descr* result = dtype == DType::undefined ? nullptr : numpy_dtype(dtype);
  Py_XINCREF(result);
  return result;
}

/// Dense, aligned and in this machine's byte order; the object itself if it is already.
nb::object plain_array(nb::handle object, DType dtype) {
  return checked(PyArray_FromAny(object.ptr(), new_numpy_dtype(dtype), 0, 0, NPY_ARRAY_CARRAY_RO, nullptr));
}

DType dtype_of_array(nb::handle array, DType likely) {
  PyArray_Descr* descriptor = PyArray_DESCR(as_array(array));
  if (likely != DType::undefined && descriptor == numpy_dtype(likely)) return likely;
  if (std::string_view("OSTU").find(descriptor->kind) != std::string_view::npos) return DType::string;
  const std::string name = to_bytes(array.attr("dtype").attr("name"));
  if (const auto dtype = parse_dtype(name)) return *dtype;
  throw Error(ErrorCode::invalid, "ONNX has no type for an array of " + name);
}

std::string class_of(nb::handle object) { return nb::inst_name(object).c_str(); }

bool is_list(nb::handle object) { return PyList_Check(object.ptr()) || PyTuple_Check(object.ptr()); }

bool has_no_dtype(nb::handle object) {
  PyObject* const pointer = object.ptr();
  return is_list(object) || PyLong_Check(pointer) || PyFloat_CheckExact(pointer) || PyUnicode_CheckExact(pointer);
}

Tensor to_tensor(nb::handle object, DType expected, std::vector<nb::object>& lenders) {
  const nb::object given = PyArray_Check(object.ptr())
                               ? nb::borrow(object)
                               : plain_array(object, has_no_dtype(object) ? expected : DType::undefined);
  const DType dtype = dtype_of_array(given, expected);
  const bool is_plain = PyArray_ISCARRAY_RO(as_array(given)) && dtype != DType::string;
  PyArrayObject* array = as_array(lenders.emplace_back(is_plain ? given : plain_array(given, dtype)));
  Shape shape;
  for (int axis = 0; axis < PyArray_NDIM(array); ++axis) shape.push_back(PyArray_DIM(array, axis));
  if (dtype != DType::string) return Tensor::view(dtype, shape, PyArray_DATA(array));

  Tensor strings(dtype, shape);
  auto* const* item = static_cast<PyObject**>(PyArray_DATA(array));
  for (std::string& text : strings.values<std::string>()) {
    text = to_bytes(*item != nullptr ? *item : Py_None);
    ++item;
  }
  return strings;
}

Value to_map(const nb::dict& map, DType expected, std::vector<nb::object>& lenders) {
  const DType key_dtype = map.empty() ? DType::int64 : DType::undefined;
  return Value::map(to_tensor(map.keys(), key_dtype, lenders), to_tensor(map.values(), expected, lenders));
}

Value to_item(nb::handle object, DType expected, std::vector<nb::object>& lenders) {
  if (nb::isinstance<nb::dict>(object)) return to_map(nb::borrow<nb::dict>(object), expected, lenders);
  return to_tensor(object, expected, lenders);
}

nb::object new_array(const Tensor& tensor, void* data) {
  std::array<npy_intp, kMaxRank> shape{};
  std::ranges::copy(tensor.shape(), shape.begin());
  return checked(PyArray_NewFromDescr(&PyArray_Type, new_numpy_dtype(tensor.dtype()), tensor.rank(), shape.data(),
                                      nullptr, data, data != nullptr ? NPY_ARRAY_CARRAY : 0, nullptr));
}

nb::object to_string_array(const Tensor& tensor) {
  nb::object array = new_array(tensor, nullptr);
  auto** item = static_cast<PyObject**>(PyArray_DATA(as_array(array)));
  for (const std::string& text : tensor.values<std::string>()) {
    Py_XDECREF(std::exchange(*item++, to_str(text).release().ptr()));
  }
  return array;
}

nb::object to_array(const Tensor& tensor) {
  if (tensor.dtype() == DType::string) return to_string_array(tensor);
  auto kept = std::make_unique<Tensor>(tensor);
  nb::object array = new_array(tensor, kept->raw());
  nb::capsule owner(kept.release(), [](void* pointer) noexcept { delete static_cast<Tensor*>(pointer); });
  if (PyArray_SetBaseObject(as_array(array), owner.release().ptr()) != 0) throw nb::python_error();
  return array;
}

nb::object to_list(const Tensor& tensor) {
  return checked(PyArray_ToList(as_array(to_array(tensor.reshaped({tensor.size()})))));
}

nb::dict to_dict(const Value& map) {
  nb::dict result;
  if (map.map_keys().size() == 0) return result;
  const nb::object values = to_list(map.map_values());
  size_t index = 0;
  for (const nb::handle key : to_list(map.map_keys())) result[key] = values[index++];
  return result;
}

}  // namespace

void import_numpy() {
  if (_import_array() != 0) throw nb::python_error();
}

nb::str to_str(std::string_view text) {
  return nb::borrow<nb::str>(checked(PyUnicode_DecodeUTF8(text.data(), text.size(), "surrogateescape")));
}

std::string to_bytes(nb::handle text) {
  if (PyUnicode_Check(text.ptr())) {
    return to_bytes(checked(PyUnicode_AsEncodedString(text.ptr(), "utf-8", "surrogateescape")));
  }
  if (!PyBytes_Check(text.ptr())) throw Error(ErrorCode::invalid, "expected a string, got " + class_of(text));
  const auto bytes = nb::borrow<nb::bytes>(text);
  return {bytes.c_str(), bytes.size()};
}

Value to_value(nb::handle object, const ValueInfo& info, std::vector<nb::object>& lenders) try {
  if (object.is_none()) return {};
  if (info.kind != Value::Kind::sequence || !is_list(object)) return to_item(object, info.dtype, lenders);
  std::vector<Value> items;
  for (const nb::handle item : object) items.push_back(to_item(item, info.dtype, lenders));
  return Value::sequence(std::move(items));
} catch (const Error& error) {
  throw error.within("input '" + info.name + "'");
} catch (const nb::python_error& error) {
  // These are how NumPy refuses a ragged list, or an element that the dtype cannot hold.
  if (!error.matches(PyExc_ValueError) && !error.matches(PyExc_TypeError) && !error.matches(PyExc_OverflowError)) throw;
  throw Error(ErrorCode::invalid, "input '" + info.name + "': " + to_bytes(nb::str(error.value())));
}

nb::object to_object(const Value& value) {
  if (value.is_none()) return nb::none();
  if (value.is_tensor()) return to_array(value.tensor());
  if (value.kind() == Value::Kind::map) return to_dict(value);
  nb::list items;
  // An item may be one of the model's weights, which the caller must not be able to write to.
  for (const Value& item : value.items()) items.append(to_object(item.is_tensor() ? item.tensor().copy() : item));
  return items;
}

}  // namespace tinfer::python
