// Attach this to a GameObject, which then grows with the wearer's arousal index.

using Eccrine;
using UnityEngine;

public class ArousalScale : MonoBehaviour
{
    public int port = 8765;
    public string wearer = "";  // empty follows the first wearer

    EccrineClient client;

    void OnEnable() => client = new EccrineClient(port, wearer);

    void OnDisable() => client.Dispose();

    void Update()
    {
        client.Poll();
        // Without a measurement, hold the size: bad signal must not look like calm.
        if (!client.ArousalIndex.HasValue) return;
        var target = Vector3.one * (0.5f + (float)client.ArousalIndex.GetValueOrDefault());
        transform.localScale = Vector3.Lerp(transform.localScale, target, 8 * Time.deltaTime);
    }
}
