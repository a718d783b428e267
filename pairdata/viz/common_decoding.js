// Decoding the pictures and arrays that document.py has encoded.

async function loadImage(url) {
  const image = new Image();
  image.src = url;
  await image.decode();
  return image;
}

async function decompress(base64) {
  const text = atob(base64);
  const compressed = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) compressed[i] = text.charCodeAt(i);
  const stream = new Blob([compressed]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

// Return the values of an array from `packed` in document.py, in row order and with NaN where they are unknown.
async function unpack(packed) {
  const bytes = await decompress(packed.bytes);
  const knownCount = (bytes.length - packed.count) / 4;
  const values = new Float64Array(packed.count).fill(NaN);
  let position = packed.count;
  let steps = 0;
  for (let i = 0; i < packed.count; i++) {
    if (!bytes[i]) continue;
    let zigzag = 0;
    for (let plane = 0; plane < 4; plane++) zigzag |= bytes[position + plane * knownCount] << (8 * plane);
    position += 1;
    steps += (zigzag >>> 1) ^ -(zigzag & 1);
    values[i] = steps * packed.step;
  }
  return values;
}

// Unpack each array of an object, and return them under the same names.
async function unpackAll(arrays) {
  const entries = Object.entries(arrays).map(async ([name, packed]) => [name, await unpack(packed)]);
  return Object.fromEntries(await Promise.all(entries));
}
