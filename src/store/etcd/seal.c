#include "store/etcd/seal.h"

#include <openssl/evp.h>
#include <openssl/hmac.h>

#include "base/id.h"

/* A sealed value is SALT, the text under AES-256-GCM, and TAG. */
enum {
    SALT_SIZE = 16,
    TAG_SIZE = 16,
};

static void must(bool ok)
{
    if (!ok)
        abort();
}

/* Each value has a key of its own, since years of commits are too many for random nonces. */
static EVP_CIPHER_CTX *begin(const struct seal_key *key, const uint8_t *salt, const char *name,
                             bool encrypt)
{
    static const uint8_t nonce[12];
    EVP_CIPHER_CTX *cipher = allocated(EVP_CIPHER_CTX_new());
    uint8_t own_key[SHA256_SIZE];
    int len;

    must(HMAC(EVP_sha256(), key->bytes, sizeof(key->bytes), salt, SALT_SIZE, own_key, NULL));
    must(EVP_CipherInit_ex(cipher, EVP_aes_256_gcm(), NULL, own_key, nonce, encrypt));
    must(EVP_CipherUpdate(cipher, NULL, &len, (const uint8_t *)name, (int)strlen(name)));
    return cipher;
}

static bool convert(EVP_CIPHER_CTX *cipher, struct bytes in, uint8_t *out)
{
    int len = 0;

    return (in.len == 0 || EVP_CipherUpdate(cipher, out, &len, in.data, (int)in.len)) &&
           EVP_CipherFinal_ex(cipher, out + len, &len);
}

void seal(const struct seal_key *key, const char *name, struct bytes plain, struct buffer *out)
{
    uint8_t *salt = buffer_extend(out, SALT_SIZE + plain.len + TAG_SIZE), *text = salt + SALT_SIZE;

    random_bytes(salt, SALT_SIZE);
    EVP_CIPHER_CTX *cipher = begin(key, salt, name, true);
    must(convert(cipher, plain, text));
    must(EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_GET_TAG, TAG_SIZE, text + plain.len));
    EVP_CIPHER_CTX_free(cipher);
}

bool unseal(const struct seal_key *key, const char *name, struct bytes sealed, struct buffer *out)
{
    struct bytes salt, text;

    if (!take_bytes(&sealed, SALT_SIZE, &salt) || sealed.len < TAG_SIZE ||
        !take_bytes(&sealed, sealed.len - TAG_SIZE, &text))
        return false;

    EVP_CIPHER_CTX *cipher = begin(key, salt.data, name, false);
    must(EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_SET_TAG, TAG_SIZE, (void *)sealed.data));
    bool ok = convert(cipher, text, buffer_extend(out, text.len));
    if (!ok)
        out->len -= text.len;
    EVP_CIPHER_CTX_free(cipher);
    return ok;
}
