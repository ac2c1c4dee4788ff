// A named value or action of an element or of the router.
#pragma once

#include <click/string.hh>

class ErrorHandler;

using ReadHandlerCallback = String (*)(Element* element, void* user_data);
using WriteHandlerCallback = int (*)(const String& data, Element* element, void* user_data,
                                     ErrorHandler* errh);

class Handler {
  public:
    /// Flags only describe a handler, in the `handlers` listing. Data always passes unchanged.
    enum Flags : uint32_t {
        f_raw = 0x40,
        f_uncommon = 0x400,
        f_calm = 0x800,
        f_expensive = 0x1000,
        f_button = 0x2000,
        f_checkbox = 0x4000,
    };

    const String& name() const { return _name; }
    uint32_t flags() const { return _flags; }
    bool readable() const { return _read != nullptr; }
    bool writable() const { return _write != nullptr; }

    String call_read(Element* element) const { return _read(element, _read_data); }
    int call_write(const String& data, Element* element, ErrorHandler* errh) const {
        return _write(data, element, _write_data, errh);
    }

  private:
    friend class Element;

    String _name;
    uint32_t _flags = 0;
    ReadHandlerCallback _read = nullptr;
    WriteHandlerCallback _write = nullptr;
    void* _read_data = nullptr;
    void* _write_data = nullptr;
};
